"""Every check and timing that needs a GPU, within ten minutes, as tables for the docs.

    python benchmarks/gpu.py [tests] [training] [sanitizer] [ladder] [race]

It needs the extras test, and cuda12 or cuda13. compute-sanitizer, and CUDA builds of PyTorch and
JAX, are used where they work and skipped where they do not. PEERS_PYTHON may name another Python
that has those two. The exit status is 1 if a check failed, and 2 if one ran out of time. On the
software GPU it runs with small sizes, which proves the script and measures nothing.
"""

import argparse
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import ENVIRONMENT, MINNN, PEERS_PYTHON, print_table, seconds

import minnn
from minnn.cli.models import MODELS

ROOT = Path(__file__).parents[1]
END = time.monotonic() + 580
PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "gpu and not course", "--tb=short"]
JOB = [sys.executable, __file__, "--job"]
#: For each peer, a line that works only if it can use the GPU, and its contestants.
PEERS = {
    "PyTorch": (
        "import torch; assert torch.ones(2, device='cuda').sum().item() == 2",
        ["torch", "torch-tuned", "torch-graph"],
    ),
    "JAX": (
        "import jax; assert jax.device_put(1, jax.devices('cuda')[0]) + 1 == 2",
        ["jax-jit", "jax-scan"],
    ),
}
PASSED, FAILED, LATE, SKIPPED = "passed", "FAILED", "out of time", "skipped"
checks: list[tuple[str, str, str, str]] = []


def run(command: list[str], limit: float) -> tuple[str, str]:
    """How the command ended, and what it printed."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        options = {"cwd": ROOT, "env": ENVIRONMENT, "stdout": output, "stderr": output}
        try:
            done = subprocess.run(command, timeout=min(limit, END - time.monotonic()), **options)
            result = FAILED if done.returncode else PASSED
        except subprocess.TimeoutExpired:
            result = LATE
        output.seek(0)
        return result, output.read()


def check(name: str, command: list[str], limit: float) -> str:
    print(name, "...", flush=True)
    start = time.monotonic()
    result, output = run(command, limit)
    if result == FAILED:
        print(output[-3000:])
    last_line = output.strip().rpartition("\n")[2].replace("|", "").strip()[:80]
    checks.append((name, result, f"{time.monotonic() - start:.0f}", last_line))
    return output


# The parts. `small` is for a device far too slow to be a real GPU.


def tests(small: bool) -> None:
    check("the GPU tests", [*PYTEST, "-n", "auto", "--maxprocesses", "8"], 330)


def training(small: bool) -> None:
    sizes = ["--limit", "1000", "--epochs", "1"] if small else []
    check("minnn train --device cuda", [*MINNN, "train", "--device", "cuda", *sizes], 60)
    for model in ("mlp", "lenet"):
        job = [*JOB, json.dumps([model, 6 if small else 100])]
        first, second = (check(f"{model}, run {n}", job, 60).rpartition("weights") for n in (1, 2))
        if first[1] and second[1]:
            same = PASSED if first[2] == second[2] else FAILED
            checks.append((f"{model}: one seed, the same bits", same, "", ""))


def sanitizer(small: bool) -> None:
    for tool in ("memcheck", "racecheck"):
        if not shutil.which("compute-sanitizer"):
            checks.append((tool, SKIPPED, "", "compute-sanitizer is not on the PATH"))
            continue
        # The libraries try calls that are allowed to fail, and those are no fault of a kernel's.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        job = [*JOB, json.dumps(["lenet", 4])]
        check(tool, ["compute-sanitizer", *options, *job], 40)


def ladder(small: bool) -> None:
    options = ["--small"] * small + ["--alone"] * is_missing("PyTorch")
    print(check("the matmul ladder", [sys.executable, "benchmarks/ladder.py", *options], 70))


def race(small: bool) -> None:
    names = ["minnn-fit", "minnn-loop"]
    for peer, (_, contestants) in PEERS.items():
        if is_missing(peer):
            checks.append((f"the race: {peer}", SKIPPED, "", "it cannot use this GPU"))
        else:
            names += contestants
    options = ["--device", "cuda", "--epochs", "2", "--contestants", *names] + ["--small"] * small
    print(check("the race", [sys.executable, "benchmarks/race.py", *options], 300))


def is_missing(peer: str) -> bool:
    return run([PEERS_PYTHON, "-c", PEERS[peer][0]], 30)[0] == FAILED


def seeded_job(model_name: str, steps: int) -> None:
    """Train from one seed, and print the time to the first result and the weights' hash."""
    recipe, start = MODELS[model_name], time.perf_counter()
    batch_size = recipe.sizes.batch_size
    x, y = (part[: steps * batch_size].to_device("cuda") for part in minnn.data.mnist()[0])
    minnn.manual_seed(0)
    model = recipe.build(x.shape[1:], 10).to_device("cuda")
    optimizer = recipe.optimizer(model, recipe.sizes.lr, steps)
    options = {"epochs": 1, "batch_size": batch_size, "progress": False}
    minnn.fit(model, x, y, loss=recipe.loss(), optimizer=optimizer, **options)
    weights = b"".join(w.to_host().numpy().tobytes() for w in model.parameters())
    digest = hashlib.sha256(weights).hexdigest()[:12]
    print(f"{steps} steps in {time.perf_counter() - start:.1f} s, weights {digest}")


def main() -> int:
    parts = {part.__name__: part for part in (tests, training, sanitizer, ladder, race)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="by default, all")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        seeded_job(*args.job)
        return 0
    if "cuda" not in minnn.devices():
        sys.exit("there is no working GPU here; `minnn doctor` says why")
    from minnn.backends.cuda.language import cuda

    gpu, a = cuda.get_current_device(), minnn.ones((256, 256), device="cuda")
    print(gpu.name, "of compute capability {}.{}".format(*gpu.compute_capability))
    if small := seconds(lambda: (a @ a).sum().item()) > 0.005:
        print("This is far too slow for a GPU. The sizes are cut, and the times mean nothing.")
    for name in args.parts or parts:
        parts[name](small)
    print_table(["check", "result", "seconds", "last line"], checks)
    results = [result for _, result, *_ in checks]
    return 1 if FAILED in results else 2 if LATE in results else 0


if __name__ == "__main__":
    sys.exit(main())
