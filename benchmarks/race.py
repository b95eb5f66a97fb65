"""Race minnn against PyTorch and JAX: the same networks, the same data, one process each.

    python benchmarks/race.py [--device cuda] [--workloads mlp lenet] [--variants] [--repeats 5]

Prints microseconds per training step (the median of the timed epochs, after one to warm up), and
the peers' times over minnn's: above 1, minnn is ahead. With several repeats, each time and each
ratio is the median over the races. The GPU branches have not been run on hardware.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict

import floors
from contestants import CONTESTANTS
from machine import ENVIRONMENT, print_table
from workloads import RACE, VARIANTS, WORKLOADS, load

Times = dict[str, float]  # microseconds per step, by contestant


def measure(name: str, workload: str, device: str, epochs: int) -> dict[str, float]:
    w = WORKLOADS[workload]
    steps = (w.samples if device == "cpu" else 60_000) // w.batch_size
    epoch = CONTESTANTS[name](w, *load(w, steps * w.batch_size), device)
    seconds = []
    for _ in range(1 + epochs):
        start = time.perf_counter()
        loss = epoch()
        seconds.append(time.perf_counter() - start)
    return {"us": 1e6 * statistics.median(seconds[1:]) / steps, "first": seconds[0], "loss": loss}


def race(workload: str, names: list[str], device: str, epochs: int) -> Times:
    print(workload, flush=True)
    times = {}
    for name in names:
        command = [sys.executable, __file__, "--job", json.dumps([name, workload, device, epochs])]
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        if done.returncode:
            print(
                f"  {name:14} failed: {(done.stderr.strip().splitlines() or ['killed'])[-1][:150]}"
            )
            continue
        row = json.loads(done.stdout.splitlines()[-1])
        print(f"  {name:14}{row['us']:10.0f} us/step   first epoch {row['first']:6.2f} s"
              f"   last loss {row['loss']:.3f}", flush=True)  # fmt: skip
        times[name] = row["us"]
    return times


def ratios(times: Times, device: str) -> dict[str, float]:
    """Each minnn contestant, and each floor, against the fastest of each group of peers."""
    peers = [name for name in times if not name.startswith(("minnn", "floor"))]
    groups = {"the fastest PyTorch": [name for name in peers if name.startswith("torch")]}
    groups |= {name: [name] for name in peers if name == "torch-tuned"}
    groups |= {name: [name] for name in peers if name == "torch" and device == "cuda"}
    if any(name.startswith("jax") for name in peers):
        groups["the fastest peer"] = peers
    return {
        f"{name} against {label}": min(times[peer] for peer in group) / times[name]
        for label, group in groups.items()
        for name in times
        if group and name not in peers
    }


def report(results: dict[str, list[Times]], device: str) -> None:
    cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for workload, races in results.items():
        for times in races:
            for label, value in (times | ratios(times, device)).items():
                cells[label][workload].append(value)

    def cell(label: str, workload: str) -> str:
        if not (values := cells[label][workload]):
            return ""
        median = statistics.median(values)
        return f"{median:.2f}x" if " against " in label else f"{median:,.0f}"

    rows = [[label, *(cell(label, workload) for workload in results)] for label in list(cells)]
    print_table(["microseconds per step", *results], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--variants", action="store_true", help="race the other networks")
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        print(json.dumps(measure(*json.loads(args.job))))
        return
    unsuited = "graph" if args.device == "cpu" else "thread"
    names = args.contestants or [name for name in CONTESTANTS if unsuited not in name]
    results = defaultdict(list)
    for _ in range(args.repeats):
        for workload in args.workloads or (VARIANTS if args.variants else RACE):
            entered = [name for name in names if workload in RACE or "jax" not in name]
            if args.device != "cpu" or not floors.suits(WORKLOADS[workload]):
                entered = [name for name in entered if "floor" not in name]
            results[workload].append(race(workload, entered, args.device, args.epochs))
    report(results, args.device)


if __name__ == "__main__":
    main()
