"""Time all of minnn on "jit" beside its peers, worst ratio first.

    python benchmarks/everything.py [--only conv] [--worst 40]

The ratio is the peer's time over minnn's: above 1, minnn is ahead. Without --only, the commands
and the growth with size follow.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import ENVIRONMENT, print_table, seconds

HERE = Path(__file__).parent


def all_cases(folder: Path):
    import cases
    import jobs

    for size in ("small", "large"):
        for group in (
            cases.ops(size), cases.layers(size), cases.optimizers(size),
            jobs.inference(size), jobs.checkpoints(size, folder), jobs.loaders(size, folder),
        ):  # fmt: skip
            for name, ours, theirs in group:
                yield name, size, ours, theirs


def timed(cases, only: str, worst: int | None = None) -> list[tuple]:
    """Print the cases whose name contains ``only``, worst first, and return them."""
    results = []
    for name, size, *works in cases:
        if only.lower() in name.lower():
            pair = []
            for work in works:
                # Each library's idle threads spin for a while, and would slow the other down.
                time.sleep(0.15 if size == "large" else 0.01)
                pair.append(seconds(work))
            results.append((pair[1] / pair[0], name, size, *pair))
    results.sort()
    rows = [
        [f"{ratio:.2f}x", name, size, *(f"{1e6 * each:,.0f}" for each in pair)]
        for ratio, name, size, *pair in results
    ]
    if rows:
        print_table(["ratio", "work", "size", "minnn, us", "peer, us"], rows[:worst])
    return results


def time_cases(only: str, worst: int | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = timed(all_cases(Path(folder)), only, worst)
    for size in ("small", "large"):
        if ratios := [result[0] for result in results if result[2] == size]:
            print(
                f"{size}: {len(ratios)} cases, median {statistics.median(ratios):.2f}x, "
                f"{sum(r >= 1 for r in ratios)} ahead, "
                f"{sum(r < 0.5 for r in ratios)} over 2x behind"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="time the cases whose name contains this")
    parser.add_argument("--worst", type=int, help="print only this many rows")
    parser.add_argument("--cases", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.cases:
        time_cases(args.only, args.worst)
        return
    scripts = [[__file__, "--cases", *sys.argv[1:]]]
    scripts += [] if args.only else [[HERE / "processes.py"], [HERE / "scaling.py"]]
    for script in scripts:
        subprocess.run([sys.executable, *script], env=ENVIRONMENT, check=True)


if __name__ == "__main__":
    main()
