"""Large tables: ``load_csv`` beside ``pandas.read_csv`` with ``get_dummies``."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from machine import ENVIRONMENT, print_table

# Each reading has a process of its own, and what the imports cost is not counted. Needs Linux.
SCRIPT = """
import re, sys, time, pathlib, pandas, minnn.data

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])

path, before, start = sys.argv[1], peak(), time.perf_counter()
{}
print(time.perf_counter() - start, (peak() - before) * 1024 / 1e6)
"""
READERS = ["minnn.data.load_csv(path, 'label')", "pandas.get_dummies(pandas.read_csv(path))"]


def tables() -> dict[str, str]:
    generator, rows = np.random.default_rng(0), 1_000_000
    mixed = pd.DataFrame(generator.normal(50, 20, (rows, 4)).round(3)).add_prefix("size")
    mixed["age"] = generator.integers(18, 90, rows)
    mixed["colour"] = generator.choice(["red", "green", "blue", "black", "white"], rows)
    mixed["town"] = generator.choice([f"town {letter}" for letter in "abcdefghij"], rows)
    mixed["label"] = generator.choice(["yes", "no"], rows)
    text = mixed.to_csv(index=False)
    middle = text.index("\n", len(text) // 2)
    pixels = generator.integers(0, 256, (420, 785))
    wide = pd.DataFrame(pixels * (pixels > 200)).add_prefix("pixel")
    names, body = wide.rename(columns={"pixel0": "label"}).to_csv(index=False).split("\n", 1)
    return {
        "1,000,000 rows of 5 numbers and 3 labels": text,
        "the same with an empty row": text[:middle] + "\n,,,,,,," + text[middle:],
        "42,000 rows of 785 numbers": names + "\n" + body * 100,
    }


def measure(reader: str, path: Path) -> list[float]:
    command = [sys.executable, "-c", SCRIPT.format(reader), str(path)]
    return list(map(float, subprocess.check_output(command, env=ENVIRONMENT).split()))


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, text in tables().items():
            path = Path(folder, "table.csv")
            path.write_text(text)
            rounds = [[measure(reader, path) for reader in READERS] for _ in range(2)]
            best = np.min(rounds, axis=0)
            rows.append([name, *(f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in best)])
    print_table(["table", "`load_csv`", "pandas"], rows)


if __name__ == "__main__":
    main()
