"""What the benchmarks share: a fair environment, a clock, and tables for the docs."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence

# Where these are set they hold OpenBLAS to an older, slower kernel.
BLAS_PINS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in BLAS_PINS}
MINNN = [sys.executable, "-m", "minnn"]
#: PyTorch and JAX may live in an environment of their own, with the CUDA libraries that they need.
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", sys.executable)


def seconds(work: Callable[[], object], budget: float = 0.05) -> float:
    """The median time of a call, over at least three, after one to warm up."""
    work()
    times, end = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table."""
    print()
    for row in (headers, ["---"] * len(headers), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
