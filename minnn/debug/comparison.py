"""One experiment on the CPU and on a device: do they agree, and where does the time go?"""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minnn import nn, optim, randomness
from minnn.backends import synchronize
from minnn.debug.profile import OpRow, Profile, profile
from minnn.functional.algebra import matmul
from minnn.functional.losses import cross_entropy
from minnn.tensor import Tensor
from minnn.training.loop import Trainer


@dataclass
class Run:
    """The same training on one device. The simulator's times mean nothing, so it has none."""

    losses: list[float]  #: The loss of each step.
    profile: Profile  #: The counts of the first run.
    seconds: dict[str, float] | None  #: For "compile", "copy" and "compute".
    seconds_without_replay: float | None = None  #: What "compute" takes if Python runs each step.
    ops: dict[str, OpRow] | None = None  #: The times of the ops in such a run.


@dataclass
class Size:
    """One product of two n x n matrices, in seconds."""

    n: int
    cpu: float
    other: float | None  #: On the other device, with the operands already there.
    with_copies: float | None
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
        """The size from which the other device wins at every larger one too, if there is one."""
        found = None
        for size in reversed(self.sweep):
            other = size.with_copies if with_copies else size.other
            if other is None or other >= size.cpu:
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

    ``timed`` says whether the device's times are worth taking: by default, unless it is ``"sim"``.
    """
    timed = device != "sim" if timed is None else timed
    state = randomness.get_state()
    try:
        host = _train(build, x, y, "cpu", batch_size, seed, timed=True)
        other = _train(build, x, y, device, batch_size, seed, timed)
    finally:
        randomness.set_state(state)
    # The CPU goes last: after a product, NumPy's threads keep the cores busy for a while.
    there = [_product(n, device, timed) for n in sizes]
    sweep = [
        Size(n, _seconds(partial(matmul, *_factors(n))), *rest)
        for n, rest in zip(sizes, there, strict=True)
    ]
    return Comparison(device, host, other, sweep)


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
        epoch = partial(trainer.epoch, 1, 1, progress=False)
        epoch()
    losses = trainer.step_losses.tolist()
    if not timed:
        return Run(losses, counts, None)
    weights = [parameter.detach().to_host() for parameter in model.parameters()]
    seconds = {
        "compile": counts.compile_seconds,
        "copy": _seconds(lambda: [tensor.to_device(device) for tensor in (x, y, *weights)]),
        "compute": _seconds(epoch),
    }
    trainer.replay = False
    without_replay = seconds["compute"] if device == "cpu" else _seconds(epoch)
    with profile() as warm:
        epoch()
    return Run(losses, counts, seconds, without_replay, warm.ops)


def _factors(n: int) -> list[Tensor]:
    return [Tensor(each) for each in np.random.default_rng(n).random((2, n, n))]


def _product(n: int, device: str, timed: bool) -> tuple[float | None, float | None, int | None]:
    """The last three fields of a Size."""
    a, b = _factors(n)
    in_place = partial(matmul, a.to_device(device), b.to_device(device))
    if timed:
        round_trip = _seconds(lambda: (a.to_device(device) @ b.to_device(device)).to_host())
        return _seconds(in_place), round_trip, None
    with profile() as counts:
        in_place()
    return None, None, sum(row.reads or 0 for row in counts.kernels.values())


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
