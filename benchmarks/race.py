"""Race minnn against PyTorch and JAX: the same networks, the same data, one process each.

    python benchmarks/race.py [--device cuda] [--workloads mlp lenet] [--variants] [--repeats 5]

Prints microseconds per training step (the median of the timed epochs, after one to warm up), and
the peers' times over minnn's: above 1, minnn is ahead. With several repeats, each time and each
ratio is the median over the races.
"""

import argparse
import dataclasses
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict

from contestants import CONTESTANTS, ON_A_CPU, ON_A_GPU
from machine import ENVIRONMENT, PEERS_PYTHON, print_table
from workloads import RACE, VARIANTS, WORKLOADS, load

type Times = dict[str, float]  # microseconds per step, by contestant


def job(name: str, workloads: list[str], device: str, epochs: int, small: bool) -> None:
    """Time one contestant, and print a line for each workload."""
    for workload in workloads:
        w = WORKLOADS[workload]
        steps = w.samples // w.batch_size if device == "cpu" else w.steps_on_a_gpu
        if small:
            w, steps = dataclasses.replace(w, batch_size=2), 5
        epoch, seconds = CONTESTANTS[name](w, *load(w, steps * w.batch_size), device), []
        for _ in range(1 + epochs):
            start = time.perf_counter()
            loss = epoch()
            seconds.append(time.perf_counter() - start)
        microseconds = 1e6 * statistics.median(seconds[1:]) / steps
        print("timed", workload, microseconds, seconds[0], loss, flush=True)


def race(workloads: list[str], names: list[str], device: str, *settings) -> dict[str, Times]:
    times = defaultdict(dict)
    for name in names:
        entered = [w for w in workloads if "jax" not in name or WORKLOADS[w].is_in_jax]
        if (name, device) == ("jax-scan", "cpu"):  # there, convolutions are slower in a scan
            entered = [w for w in entered if not WORKLOADS[w].takes_images]
        python = sys.executable if name.startswith("minnn") else PEERS_PYTHON
        command = [python, __file__, "--job", json.dumps([name, entered, device, *settings])]
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
        for line in done.stdout.splitlines():
            if line.startswith("timed "):
                workload, *figures = line.split()[1:]
                times[workload][name], first, loss = map(float, figures)
                print(f"{workload:17}{name:15}{times[workload][name]:9.0f} us/step   "
                      f"first epoch {first:6.2f} s   last loss {loss:.3f}", flush=True)  # fmt: skip
        if done.returncode:
            print(name, "failed:", (done.stderr.strip().splitlines() or ["killed"])[-1][:150])
            if name.startswith("minnn"):
                sys.exit(1)
    return times


def ratios(times: Times) -> dict[str, float]:
    """Each of minnn's compiled contestants against the fastest of each group of peers."""
    peers = [name for name in times if not name.startswith("minnn")]
    eager = [name for name in peers if name in ("torch", "torch-tuned", "torch-1-thread")]
    groups = {"eager PyTorch": eager, "the fastest peer": peers if peers != eager else []}
    return {
        f"{name} against {label}": min(times[peer] for peer in group) / times[name]
        for label, group in groups.items()
        for name in ("minnn-fit", "minnn-loop")
        if group and name in times
    }


def report(results: dict[str, list[Times]]) -> None:
    cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for workload, races in results.items():
        for times in races:
            for label, value in (times | ratios(times)).items():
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
    parser.add_argument("--small", action="store_true", help="tiny batches, to try the script")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        job(*args.job)
        return
    names = args.contestants or (ON_A_CPU if args.device == "cpu" else ON_A_GPU)
    workloads = args.workloads or list(VARIANTS if args.variants else RACE)
    # A CPU's speed drifts, so its rivals follow each other closely. A GPU is slow to open instead.
    rounds = [[each] for each in workloads] if args.device == "cpu" else [workloads]
    results = defaultdict(list)
    for each in rounds * args.repeats:
        for workload, times in race(each, names, args.device, args.epochs, args.small).items():
            results[workload].append(times)
    report(results)


if __name__ == "__main__":
    main()
