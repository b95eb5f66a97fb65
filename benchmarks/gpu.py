"""Every check and timing that needs a GPU, within ten minutes, as tables for the docs.

    python benchmarks/gpu.py

It needs the extras test, peers (their CUDA builds) and cuda12 or cuda13, and compute-sanitizer on
the PATH. The checks run side by side; the timings then have the GPU to themselves. Whatever fails
or runs out of time is reported as that, and the exit status is then 1.
"""

import hashlib
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from machine import ENVIRONMENT, MINNN, print_table

import minnn
from minnn.cli.models import MODELS

ROOT = Path(__file__).parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-p", "no:cacheprovider"]
SANITIZER = ["compute-sanitizer", "--error-exitcode", "1", "--tool"]
KERNEL_TESTS = ["tests/cuda", "tests/ops"]
RACERS = "minnn-fit minnn-graph minnn-loop torch torch-tuned torch-graph jax-jit jax-scan"
CHECK_SECONDS, TOTAL_SECONDS = 200, 590


def run(command: list[str], seconds: float) -> tuple[bool, str]:
    """Whether the command succeeded, and what it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        done = subprocess.run(command, cwd=ROOT, env=ENVIRONMENT, timeout=max(seconds, 1), **pipes)
    except subprocess.TimeoutExpired as late:
        return False, (late.stdout or b"").decode(errors="replace") + "\nout of time"
    except FileNotFoundError:
        return False, f"{command[0]} is not installed"
    return done.returncode == 0, done.stdout.decode(errors="replace")


def fingerprint(model_name: str, device: str, rows: str) -> None:
    """Train from one seed in a fresh process; print the compile time and the weights' hash."""
    recipe = MODELS[model_name]
    x, y = (part[: int(rows)].to_device(device) for part in minnn.data.mnist()[0])
    minnn.manual_seed(0)
    model = recipe.build(x.shape[1:], 10).to_device(device)
    optimizer = recipe.optimizer(model, recipe.sizes.lr, 1000)
    options = {"epochs": 1, "batch_size": recipe.sizes.batch_size, "progress": False}
    with minnn.profile() as p:
        minnn.fit(model, x, y, loss=recipe.loss(), optimizer=optimizer, **options)
        minnn.predict(model, x[:1000]).to_host()
    weights = b"".join(w.to_host().numpy().tobytes() for w in model.parameters())
    digest = hashlib.sha256(weights).hexdigest()[:12]
    print(f"compiled for {p.compile_seconds:.1f} s, weights {digest}")


def main() -> int:
    end = time.monotonic() + TOTAL_SECONDS
    if "cuda" not in minnn.devices():
        sys.exit("there is no working GPU here; `minnn doctor` says why")
    print(run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], 10)[1])
    seeded = [sys.executable, __file__, "--fingerprint"]
    checks = {
        "the GPU tests": [*PYTEST, "-n", "4"],
        "memcheck": [*SANITIZER, "memcheck", *PYTEST, "-n", "2", *KERNEL_TESTS],
        "racecheck": [*SANITIZER, "racecheck", *PYTEST, "-n", "2", *KERNEL_TESTS],
        "minnn train --device cuda": [*MINNN, "train", "--device", "cuda"],
        **{f"{m}, run {n}": [*seeded, m, "cuda", "6000"] for m in ("mlp", "lenet") for n in (1, 2)},
    }
    with ThreadPoolExecutor(len(checks)) as pool:
        results = dict(
            zip(checks, pool.map(run, checks.values(), [CHECK_SECONDS] * len(checks)), strict=True)
        )
    for name in ("mlp", "lenet"):
        hashes = [re.findall(r"weights (\w+)", results[f"{name}, run {n}"][1]) for n in (1, 2)]
        results[f"{name}: one seed, the same bits"] = bool(hashes[0]) and hashes[0] == hashes[1], ""
    for name, (passed, output) in results.items():
        if not passed:
            print(f"\n{name} failed:\n{output[-3000:]}")
    print_table(
        ["check", "result", "last line"],
        [
            [name, "passed" if passed else "FAILED", output.strip().rpartition("\n")[2]]
            for name, (passed, output) in results.items()
        ],
    )

    race = ["benchmarks/race.py", "--device", "cuda", "--epochs", "2", "--contestants"]
    for script in (["benchmarks/ladder.py"], [*race, *RACERS.split()]):
        passed, output = run([sys.executable, *script], end - time.monotonic())
        results[script[0]] = passed and " failed: " not in output, output
        print(output, flush=True)
    return 0 if all(passed for passed, _ in results.values()) else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--fingerprint"]:
        fingerprint(*sys.argv[2:])
    else:
        sys.exit(main())
