"""One experiment on the CPU and on a device: do they agree, and where does the time go?"""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minnn import nn, optim, randomness
from minnn.backends import synchronize
from minnn.debug.profile import Profile, profile
from minnn.functional.losses import cross_entropy
from minnn.tensor import Tensor
from minnn.training.loop import Trainer


@dataclass
class Run:
    """The same training on one device. The simulator's times mean nothing, so it has none."""

    losses: list[float]  #: The loss of each step.
    profile: Profile  #: The counts of the first run.
    seconds: dict[str, float] | None  #: For "compile", "copy" and "compute".


@dataclass
class Size:
    """One product of two n x n matrices, in seconds."""

    n: int
    cpu: float
    gpu: float | None  #: With the operands already there.
    gpu_with_copies: float | None
    reads: int | None  #: Of global memory, counted by the simulator.


@dataclass
class Comparison:
    """What ``minnn compare`` prints, and ``plot.comparison`` draws."""

    device: str
    host: Run
    other: Run
    sweep: list[Size]

    @property
    def largest_difference(self) -> float:
        """The most by which the two losses of a step differ."""
        return float(np.max(np.abs(np.subtract(self.host.losses, self.other.losses))))

    def crossover(self, with_copies: bool) -> int | None:
        """The size from which the GPU wins at every larger one too, if there is one."""
        found = None
        for size in reversed(self.sweep):
            gpu = size.gpu_with_copies if with_copies else size.gpu
            if gpu is None or gpu >= size.cpu:
                break
            found = size.n
        return found


def compare(
    build: Callable[[], nn.Layer],
    x: Tensor,
    y: Tensor,
    device: str,
    *,
    batch_size: int,
    sizes: Sequence[int],
    seed: int = 0,
    timed: bool | None = None,
) -> Comparison:
    """Train ``build()`` for an epoch on the CPU and on ``device``, and sweep a matrix product.

    ``timed`` says whether the device's times are worth taking: by default, if it is a GPU.
    """
    timed = device == "cuda" if timed is None else timed
    state = randomness.get_state()
    try:
        host = _train(build, x, y, "cpu", batch_size, seed, timed=True)
        other = _train(build, x, y, device, batch_size, seed, timed)
    finally:
        randomness.set_state(state)
    return Comparison(device, host, other, [_product(n, device, timed) for n in sizes])


def _train(
    build: Callable[[], nn.Layer],
    x: Tensor, y: Tensor, device: str, batch_size: int, seed: int, timed: bool,
) -> Run:  # fmt: skip
    randomness.manual_seed(seed)
    model = build()
    optimizer = optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    with profile() as counts:
        data = x.to_device(device), y.to_device(device)
        trainer = Trainer(model.to_device(device), *data, cross_entropy, optimizer, batch_size)
        trainer.epoch(1, 1, progress=False)
    losses = trainer.step_losses.tolist()
    if not timed:
        return Run(losses, counts, None)
    weights = [parameter.detach().to_host() for parameter in model.parameters()]
    seconds = {
        "compile": counts.compile_seconds,
        "copy": _seconds(lambda: [tensor.to_device(device) for tensor in (x, y, *weights)]),
        "compute": _seconds(lambda: trainer.epoch(1, 1, progress=False)),
    }
    return Run(losses, counts, seconds)


def _product(n: int, device: str, timed: bool) -> Size:
    a, b = map(Tensor, np.random.default_rng(n).random((2, n, n)))
    there = a.to_device(device), b.to_device(device)
    cpu = _seconds(lambda: a @ b)
    if timed:
        gpu = _seconds(lambda: there[0] @ there[1])
        round_trip = _seconds(lambda: (a.to_device(device) @ b.to_device(device)).to_host())
        return Size(n, cpu, gpu, round_trip, None)
    with profile() as counts:
        there[0] @ there[1]
    return Size(n, cpu, None, None, sum(row.reads or 0 for row in counts.kernels.values()))


def _seconds(work: Callable[[], Any]) -> float:
    """The median of five runs, after one that compiles and fills the buffer pool."""
    times = []
    for _ in range(6):
        synchronize()
        start = time.perf_counter()
        work()
        synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
