"""``"sim"``: the CUDA kernels, run thread by thread on the CPU with every memory access checked.

``rewrite.py`` makes a thread of a kernel, ``checked.py`` is its memory, ``scheduler.py`` gives the
threads their turns, and Numba compiles all three together. Under a profile, ``warps.py`` counts.
"""

import contextlib
import linecache
import math
import re
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from minnn.backends.cuda.elementwise import copy_into
from minnn.backends.cuda.source import may_write
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.base import Launch, Runtime
from minnn.backends.runtime.memory import Memory
from minnn.backends.simulator import checked, counting
from minnn.backends.simulator.checked import PHASE, THREAD, Global, Input, Local, Shared, Stop
from minnn.backends.simulator.rewrite import DONE, Thread, describe, rewritten, sites
from minnn.backends.simulator.scheduler import PHASES, SEAT_WORDS, scheduler
from minnn.backends.simulator.warps import MAX_REQUESTS, Counter
from minnn.dtypes import DType
from minnn.errors import DeviceError

MAX_SHARED_BYTES = 48 * 1024
#: A GPU starts each array at a multiple of this, which decides what shares a sector.
ALIGNMENT = 256


class Simulator(Runtime):
    device = "sim"
    copy_into = staticmethod(copy_into)

    def _allocate(self, capacity: int, dtype: DType) -> Input:
        return Input(_aligned(capacity, dtype), np.empty(capacity, np.uint8))

    def _lend(self, memory: Memory, size: int) -> None:
        memory.handle.marks[:size] = 0  # what its last user left there does not count as written

    def protect(self, array: DeviceArray) -> None:
        self.view(array).marks[...] = checked.PROTECTED

    def _view(self, array: DeviceArray) -> Input:
        return Input(*(_window(whole, array) for whole in array.buffer.memory.handle))

    def _write(self, destination: DeviceArray, source: NDArray[Any]) -> None:
        data, marks = self.view(destination)
        data[...], marks[...] = source, checked.WRITTEN

    def _read(self, destination: NDArray[Any], source: DeviceArray) -> None:
        self.check_written(source, "a kernel")
        destination[...] = self.view(source).data

    def check_written(self, array: DeviceArray, writer: str) -> None:
        marks = self.view(array).marks
        if self._execute and not marks.all():
            first = tuple(map(int, np.unravel_index(marks.argmin(), marks.shape)))
            raise DeviceError(
                f"{writer} left {np.sum(marks == 0)} of its {marks.size} output elements "
                f"unwritten, the first at {first}; do the grid and the block cover them all?"
            )

    def synchronize(self) -> None:
        """A simulated kernel has finished when its launch returns."""

    def _run(self, launch: Launch) -> tuple[int, int]:
        thread = rewritten(launch.kernel.py_func)
        arguments = self._with_touches(launch) + _scratch(launch, thread)
        try:
            run_blocks = scheduler(launch.kernel.py_func, tuple(map(_type_of, arguments)))
        except (NumbaError, TypeError) as error:
            raise DeviceError(f"kernel {launch.name} does not compile: {_gist(error)}") from None
        holder = np.zeros(1, checked.MACHINE)
        machine = holder[0]
        for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
            machine[f"gridDim_{axis}"], machine[f"blockDim_{axis}"] = blocks, threads
        seats = np.empty(thread.has_barriers * math.prod(launch.block) * SEAT_WORDS, np.int64)
        traffic = counting.get()
        counter = Counter(machine) if traffic else None
        with contextlib.suppress(Stop):
            run_blocks(holder, seats, math.prod(launch.grid), tuple(arguments))
        if machine["fault"]:
            raise DeviceError(_explain(launch, machine))
        if traffic and counter:
            counter.fill_in(traffic)
        return int(machine["reads"]), int(machine["writes"])

    def _with_touches(self, launch: Launch) -> list[Any]:
        """The kernel's arguments. Those in memory that it may write get touches, to find races."""
        arguments = self._arguments(launch)
        arrays = {at: x for at, x in enumerate(launch.arguments) if isinstance(x, DeviceArray)}
        written = {x.buffer for at, x in arrays.items() if may_write(launch.kernel.py_func)[at]}
        touches = {buffer: np.zeros((3, buffer.size), np.int64) for buffer in written}
        for at, array in arrays.items():
            if array.buffer in written:
                data, marks = arguments[at]
                arguments[at] = Global(data, marks, _window(touches[array.buffer], array))
        return arguments


def _aligned(count: int, dtype: DType) -> NDArray[Any]:
    memory = np.zeros(count * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(count, dtype, memory.data, -memory.ctypes.data % ALIGNMENT)


def _window(whole: NDArray[Any], array: DeviceArray) -> NDArray[Any]:
    """The last axis of ``whole`` has one entry for each element of a buffer. Take the array's."""
    strides = *whole.strides[:-1], *(stride * whole.itemsize for stride in array.strides)
    offset = array.offset * whole.itemsize if array.size else 0
    return np.ndarray(whole.shape[:-1] + array.shape, whole.dtype, whole.data, offset, strides)


def _scratch(launch: Launch, thread: Thread) -> list[Any]:
    """Make the shared and local arrays that the kernel declares."""
    if not thread.scratch:
        return []
    parameters = launch.kernel.py_func.__code__.co_varnames
    # A compiler knows its arguments' types and nothing more.
    known = [SimpleNamespace(dtype=x.dtype) for x in launch.arguments]
    scope = thread.names | dict(zip(parameters, known, strict=False))
    for assignment in thread.setup:
        with contextlib.suppress(Exception):  # those that need a running thread are no constants
            exec(assignment, scope)
    arrays: list[Any] = []
    for kind, site, declaration in thread.scratch:
        try:
            shape, element = eval(declaration, scope)
            dtype = np.dtype(element.name if isinstance(element, types.Type) else element)
            shape = shape if isinstance(shape, tuple) else (shape,)
            if not all(type(length) is int and length > 0 for length in shape):
                raise ValueError
        except NameError, AttributeError, TypeError, ValueError:
            raise DeviceError(
                f"kernel {launch.name}: a {kind} array needs a constant shape above 0 and a dtype, "
                f"as in cuda.{kind}.array((16, 16), out.dtype)\n  {describe(site)}"
            ) from None
        if kind == "shared":
            data = _aligned(math.prod(shape), dtype).reshape(shape)
            arrays.append(Shared(data, np.zeros((4, *shape), np.int64)))
        else:
            shape = (math.prod(launch.block), *shape)
            arrays.append(Local(np.zeros(shape, dtype), np.zeros(shape, np.int64)))
    if (used := sum(a.data.nbytes for a in arrays if isinstance(a, Shared))) > MAX_SHARED_BYTES:
        raise DeviceError(
            f"kernel {launch.name}: {used:,} bytes of shared memory are beyond CUDA's limit of "
            f"{MAX_SHARED_BYTES:,} for a block"
        )
    return arrays


def _type_of(argument: Any) -> Any:
    if not isinstance(argument, tuple):
        return from_dtype(argument.dtype)
    return _memory_type(type(argument), tuple((part.dtype, part.ndim) for part in argument))


@cache
def _memory_type(kind: Any, arrays: tuple[tuple[DType, int], ...]) -> Any:
    layout = "A" if kind in (Input, Global) else "C"  # any strides: one compilation serves them all
    parts = [types.Array(from_dtype(dtype), ndim, layout) for dtype, ndim in arrays]
    return types.BaseTuple.from_types(parts, kind)


def _gist(error: Exception) -> str:
    """The cause and the kernel's line, out of Numba's pages about the simulator's own calls."""
    text = re.sub(r"\x1b\[\d*m|Failed in nopython.*", "", str(error))
    cause = re.findall(r"index this array.*", text) or re.split(r"There are|During:|File ", text)
    files = {file for file, *_ in sites}
    places = [
        f"\n  {file}:{line}: {linecache.getline(file, int(line)).strip()}"
        for name, line in re.findall(r'File "(.*)", line (\d+)', text)
        for file in files
        if file.endswith(name.lstrip("./\\"))  # Numba shortens paths
    ]
    return " ".join(cause[0].split()) + "".join(places[:1])


def _explain(launch: Launch, machine: Any) -> str:
    def who(touch: int) -> str:
        block = (touch // PHASE - 1) // (PHASES // math.prod(launch.grid))
        thread = touch % PHASE // THREAD
        places = (
            tuple(map(int, np.unravel_index(number, sizes, order="F")))
            for number, sizes in [(block, launch.grid), (thread, launch.block)]
        )
        return "block {}, thread {}".format(*places)

    def doing(site: int) -> str:
        return "has finished" if site == DONE else f"waits at line {sites[site][1]}"

    culprit, other = int(machine["culprit"]), int(machine["other"])
    site = culprit % THREAD
    match machine["fault"]:
        case checked.OUT_OF_BOUNDS:
            problem = (
                f"{'negative ' if machine['index'] < 0 else ''}index {machine['index']} is out of "
                f"bounds for axis {machine['axis']}, of length {machine['length']}"
            )
        case checked.SHARED_RACE | checked.GLOBAL_RACE as race:
            problem = (
                f"a race in {'shared' if race == checked.SHARED_RACE else 'global'} memory: "
                f"{who(other)} uses the same element ({describe(other % THREAD)}), and at least "
                "one of the two changes it. "
            ) + (
                "No barrier holds between blocks: use atomics for both, or two launches"
                if other < machine["block_start"]
                else "Use atomics for both, or put cuda.syncthreads() between the two"
            )
        case checked.WAIT:
            problem = (
                "a race between blocks: this loop waits for a block that may not start until this "
                "one ends. To wait for all blocks, end the kernel and launch another"
            )
        case checked.TOO_LONG:
            return (
                f"kernel {launch.name}: a profile follows a warp through at most {MAX_REQUESTS:,} "
                "requests between barriers. Profile a smaller case"
            )
        case checked.BARRIER:
            problem = (
                f"a barrier that not all threads reach: thread (0, 0, 0) {doing(other)} while this "
                f"one {doing(site)}"
            )
            site = max(site, other)
        case checked.READ_ONLY:
            problem = "a write to an input; results belong in the outputs"
        case _:
            problem = "a read of memory that nothing wrote"
    return f"kernel {launch.name}, {who(culprit)}: {problem}\n  {describe(site)}"


def open_runtime() -> Simulator:
    return Simulator()
