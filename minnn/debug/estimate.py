"""Estimate a kernel's speed on a GPU from the simulator's counts.

The model has one assumption: in each tick of its clock, each of a GPU's multiprocessors serves one
sector of global memory or one pass of shared memory, while it does at most its peak arithmetic.
The slower of the two sets the speed. Nothing is fitted to measurements.
"""

from typing import NamedTuple


class GPU(NamedTuple):
    multiprocessors: int
    gigahertz: float
    cores: int  # in each multiprocessor; a core does one float32 multiply-add in a tick


GPUS = {
    "T4": GPU(40, 1.59, 64),
    "RTX A6000": GPU(84, 1.8, 128),
    "A100": GPU(108, 1.41, 64),
    "H100": GPU(132, 1.98, 128),
}


class Estimate(NamedTuple):
    gpu: str
    gigaflops: float  #: Billions of float32 operations in a second.
    limit: str  #: ``"memory"`` or ``"arithmetic"``

    def __repr__(self) -> str:
        rounded = float(f"{self.gigaflops:.2g}")
        return (
            f"an estimate from counts, not a measurement: about {rounded:,g} GFLOP/s on the "
            f"{self.gpu}, limited by {self.limit}"
        )


def estimate(operations: float, sectors_and_passes: int, gpu: str) -> Estimate:
    if gpu not in GPUS:
        raise ValueError(f"estimate: there is no GPU {gpu!r} in the table; choose from {[*GPUS]}")
    if not 0 < operations < float("inf"):
        raise ValueError(f"estimate: operations must be a positive number, got {operations!r}")
    multiprocessors, gigahertz, cores = GPUS[gpu]
    ticks = {"memory": sectors_and_passes, "arithmetic": operations / (2 * cores)}
    limit = max(ticks, key=lambda name: ticks[name])
    return Estimate(gpu, operations / ticks[limit] * multiprocessors * gigahertz, limit)
