"""Where the work goes: ops, kernel launches, and copies between host and device."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

from minnn.backends import synchronize
from minnn.backends.simulator import Request, Traffic, counting
from minnn.debug.caller import users_line
from minnn.debug.estimate import Estimate, estimate
from minnn.observe import Event, Observer, Work

#: What the simulator counts: each field of a KernelRow, and its heading.
COUNTS = {
    "reads": "global reads", "writes": "global writes", "sectors": "sectors",
    "passes": "shared passes", "bank_conflicts": "bank conflicts",
}  # fmt: skip


@dataclass
class OpRow:
    """One op. The time excludes compiling, copying and ops inside it, and is None on ``"sim"``."""

    calls: int = 0
    launches: int = 0
    seconds: float | None = None


@dataclass
class KernelRow:
    """One kernel. A GPU or ``"jit"`` gives the time, and ``"sim"`` counts how it uses memory."""

    launches: int = 0
    seconds: float | None = None
    reads: int | None = None  #: Elements of global memory.
    writes: int | None = None
    sectors: int | None = None  #: The pieces of 32 bytes in which global memory served those.
    passes: int | None = None  #: The steps in which shared memory served its requests.
    bank_conflicts: int | None = None  #: The passes of each request after its first.
    #: A warp's first request at each place in the kernel, for ``minnn.plot.warp``.
    requests: tuple[Request, ...] = field(default=(), repr=False)

    def estimate(self, operations: float, gpu: str = "RTX A6000") -> Estimate:
        """The kernel's speed on a GPU by a simple model, if it did ``operations`` in this profile.

        A multiply-add is two operations. The model is for a problem large enough to fill the GPU.
        """
        if self.sectors is None or self.passes is None:
            raise ValueError("estimate: only 'sim' counts sectors; profile the kernel there")
        return estimate(operations, self.sectors + self.passes, gpu)


@dataclass
class Copy:
    """One copy between the host and a device, and the user's line that caused it."""

    direction: str  #: ``"to_device"`` or ``"to_host"``
    nbytes: int
    line: str
    seconds: float | None


class Profile(Observer):
    """What ``profile()`` collects. Print it for the tables."""

    def __init__(self) -> None:
        #: By op: ``"linear"``, ``"linear backward"``, ``"SGD update"``.
        self.ops: dict[str, OpRow] = {}
        #: By the kernel's name.
        self.kernels: dict[str, KernelRow] = {}
        #: Every copy, in order.
        self.copies: list[Copy] = []
        #: How often the buffer pool had to ask the device for memory.
        self.allocations = 0
        #: The time spent compiling kernels, or loading them from the disk.
        self.compile_seconds = 0.0
        #: Decisions that explain the numbers, such as why ``fit`` did not replay its step.
        self.notes: list[str] = []
        self._running: list[OpRow] = []
        self._accounted = 0.0  # seconds that already stand in some row other than a kernel's

    @property
    def launches(self) -> int:
        """The number of kernel launches."""
        return sum(row.launches for row in self.kernels.values())

    def wrap(self, event: Event, name: str, work: Work) -> Work:
        match event:
            case "forward":
                return partial(self._op, name, work)
            case "backward" | "update":
                return partial(self._op, f"{name} {event}", work)
            case "launch":
                return partial(self._launch, name, work)
            case "compile":
                return partial(self._compile, work)
            case "copy":
                return partial(self._copy, name, work)
            case "allocate":
                self.allocations += 1
            case "note" if name not in self.notes:
                self.notes.append(name)
        return work

    def _op(self, name: str, work: Work, /, *arguments: Any, **options: Any) -> Any:
        row = self.ops.setdefault(name, OpRow())
        row.calls += 1
        self._running.append(row)
        start, accounted = time.perf_counter(), self._accounted
        try:
            result = work(*arguments, **options)
        finally:
            self._running.pop()
        seconds = time.perf_counter() - start - (self._accounted - accounted)
        self._accounted += seconds
        array = result[0] if isinstance(result, tuple | list) else result
        if all(getattr(each, "device", None) != "sim" for each in (array, *arguments)):
            row.seconds = (row.seconds or 0) + seconds
        return result

    def _launch(self, name: str, work: Work, launch: Any) -> Any:
        row = self.kernels.setdefault(name, KernelRow())
        row.launches += 1
        if self._running:
            self._running[-1].launches += 1
        compiling = self.compile_seconds
        traffic = counting.get() or Traffic()  # another profile may be watching too
        with counting.set(traffic):
            elements, seconds = _timed(work, launch)
        if elements is not None:
            counts = *elements, traffic.sectors, traffic.passes, traffic.bank_conflicts
            for count, more in zip(COUNTS, counts, strict=True):
                setattr(row, count, (getattr(row, count) or 0) + more)
            row.requests = row.requests or traffic.requests
        else:
            row.seconds = (row.seconds or 0) + seconds - (self.compile_seconds - compiling)
        return elements

    def _compile(self, work: Work, *arguments: Any) -> Any:
        kernel, seconds = _timed(work, *arguments)
        self.compile_seconds += seconds
        self._accounted += seconds
        return kernel

    def _copy(self, direction: str, work: Work, destination: Any, source: Any) -> None:
        _, seconds = _timed(work, destination, source)
        self._accounted += seconds
        nbytes = source.size * source.dtype.itemsize
        simulated = "sim" in (source.device, destination.device)
        self.copies.append(Copy(direction, nbytes, users_line(), None if simulated else seconds))

    def __repr__(self) -> str:
        ops = sorted(self.ops.items(), key=lambda item: -(item[1].seconds or item[1].launches))
        kernels = sorted(self.kernels.items(), key=lambda k: -(k[1].seconds or k[1].reads or 0))
        by_line: dict[tuple[str, str], list[Copy]] = defaultdict(list)
        for copy in self.copies:
            by_line[copy.direction, copy.line].append(copy)
        copies = [
            (direction, len(same), sum(c.nbytes for c in same), _total(same), line)
            for (direction, line), same in by_line.items()
        ]
        summary = (
            f"{self.launches:,} launches, {len(self.copies):,} copies, "
            f"{self.allocations:,} allocations"
            + (f", {self.compile_seconds:.2f} s of compiling" if self.compile_seconds else "")
        )
        sections = [
            table(
                ["op", "calls", "launches", "ms"],
                [(name, r.calls, r.launches or None, _ms(r.seconds)) for name, r in ops],
            ),
            table(
                ["kernel", "launches", "ms", *COUNTS.values()],
                [
                    (name, r.launches, _ms(r.seconds), *attrgetter(*COUNTS)(r))
                    for name, r in kernels
                ],
            ),
            table(["copy", "times", "bytes", "ms", "caused by"], copies),
            "\n".join([summary, *self.notes]),
        ]
        return "\n\n".join(filter(None, sections))


def profile() -> Profile:
    """``with minnn.profile() as p:`` watches a block, and ``print(p)`` shows where its work went.

    On a GPU the profile waits for every kernel in order to time it, so the block as a whole runs
    slower than it otherwise would. On ``"sim"`` it gives counts and no times.
    """
    return Profile()


def table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Rows as aligned text: words to the left, numbers to the right, and no empty columns."""
    columns = []
    for header, *values in zip(headers, *rows, strict=True):
        if all(value is None for value in values):
            continue
        cells = [header, *map(_cell, values)]
        align = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"


def _timed(work: Work, *arguments: Any) -> tuple[Any, float]:
    synchronize()
    start = time.perf_counter()
    result = work(*arguments)
    synchronize()  # a launch returns at once, while the GPU is still at work
    return result, time.perf_counter() - start


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else 1000 * seconds


def _total(copies: Sequence[Copy]) -> float | None:
    timed = [copy.seconds for copy in copies if copy.seconds is not None]
    return _ms(sum(timed)) if timed else None
