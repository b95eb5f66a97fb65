"""Whole processes: importing minnn, and each command, beside a peer where there is one."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import ENVIRONMENT, MINNN, print_table
from PIL import Image, ImageDraw

PEER = [sys.executable, str(Path(__file__).with_name("peer_train.py"))]


def run(command: list[str]) -> tuple[float, float, str]:
    """Seconds, peak megabytes and the last line. Needs Linux or macOS, for ``wait4``."""
    start = time.perf_counter()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, **options) as process:
        lines = process.stdout.read().splitlines()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, megabytes, lines[-1] if lines else ""


def compare(commands: dict[str, list[str]], repeats: int) -> None:
    """The commands take turns, so that a drift in the machine's speed falls on all alike."""
    rounds = [{name: run(command) for name, command in commands.items()} for _ in range(repeats)]
    rows = []
    for name in commands:
        times, peaks, lines = zip(*(results[name] for results in rounds), strict=True)
        result = lines[-1] if "accuracy" in lines[-1] else ""
        rows.append([name, f"{statistics.median(times):.2f}", f"{max(peaks):.0f}", result])
    print_table(["process", "seconds", "peak MB", "result"], rows)


def main() -> None:
    imports = {f"import {n}": [sys.executable, "-c", f"import {n}"] for n in ("minnn", "numpy")}
    compare(imports, repeats=11)
    peers = {"the same in PyTorch": [*PEER, "torch"], "the same in JAX": [*PEER, "jax"]}
    compare({"minnn train": [*MINNN, "train"], **peers}, repeats=5)
    lenet = {"minnn train --model lenet": [*MINNN, "train", "--model", "lenet"]}
    compare(lenet | {"the same in PyTorch": [*PEER, "torch-lenet"]}, repeats=3)
    with tempfile.TemporaryDirectory() as folder:
        picture, saved = f"{folder}/digit.png", f"{folder}/run"
        image = Image.new("L", (200, 200), "white")
        ImageDraw.Draw(image).ellipse([60, 40, 130, 150], None, "black", 10)
        image.save(picture)
        commands = {
            "train --limit 1000 --out": ["train", "--limit", "1000", "--out", saved],
            "predict": ["predict", saved, picture],
            "explain matmul": ["explain", "matmul"],
            "doctor": ["doctor"],
            "compare": ["compare"],
            "train --device sim": ["train", "--device", "sim"],
        }
        compare({f"minnn {name}": MINNN + words for name, words in commands.items()}, repeats=1)


if __name__ == "__main__":
    main()
