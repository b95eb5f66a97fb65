"""``"sim"``: the CUDA kernels, run thread by thread on the CPU with every memory access checked.

``rewrite.py`` makes a thread of a kernel, ``checked.py`` is its memory, ``scheduler.py`` gives the
threads their turns, and Numba compiles all three together.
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
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.base import MAX_THREADS, Launch, Runtime
from minnn.backends.runtime.memory import Memory
from minnn.backends.simulator import checked
from minnn.backends.simulator.checked import Global, Local, Shared, Stop
from minnn.backends.simulator.rewrite import DONE, Thread, describe, rewritten, sites
from minnn.backends.simulator.scheduler import SEAT_WORDS, scheduler
from minnn.dtypes import DType
from minnn.errors import DeviceError

MAX_SHARED_BYTES = 48 * 1024
#: Blocks to run before coming back to Python, which is when Ctrl-C can be noticed.
STRETCH = 256


class Simulator(Runtime):
    device = "sim"
    copy_into = staticmethod(copy_into)
    _seats = np.empty(MAX_THREADS * SEAT_WORDS, np.int64)

    def _allocate(self, capacity: int, dtype: DType) -> Global:
        return Global(np.empty(capacity, dtype), np.empty(capacity, np.uint8))

    def _lend(self, memory: Memory, size: int) -> None:
        memory.handle.marks[:size] = 0  # what its last user left there does not count as written

    def protect(self, array: DeviceArray) -> None:
        self.view(array).marks[...] = checked.PROTECTED

    def _view(self, array: DeviceArray) -> Global:
        def window(whole: NDArray[Any]) -> NDArray[Any]:
            strides = [stride * whole.itemsize for stride in array.strides]
            offset = array.offset * whole.itemsize if array.size else 0
            return np.ndarray(array.shape, whole.dtype, whole.data, offset, strides)

        return Global(*map(window, array.buffer.memory.handle))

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
        arguments = self._arguments(launch)
        arguments += _scratch(launch, thread)
        try:
            run_blocks = scheduler(launch.kernel.py_func, tuple(map(_type_of, arguments)))
        except (NumbaError, TypeError) as error:
            raise DeviceError(f"kernel {launch.name} does not compile: {_gist(error)}") from None
        holder = np.zeros(1, checked.MACHINE)
        machine = holder[0]
        for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True):
            machine[f"gridDim_{axis}"], machine[f"blockDim_{axis}"] = blocks, threads
        total = math.prod(launch.grid)
        try:
            for first in range(0, total, STRETCH):
                run_blocks(
                    holder, self._seats, first, min(first + STRETCH, total), tuple(arguments)
                )
        except Stop:
            raise DeviceError(_explain(launch, machine)) from None
        return int(machine["reads"]), int(machine["writes"])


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
            arrays.append(Shared(np.zeros(shape, dtype), *np.zeros((2, *shape), np.int64)))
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
        return _memory_type(None, 0, (argument.dtype,))
    return _memory_type(type(argument), argument[0].ndim, tuple(part.dtype for part in argument))


@cache
def _memory_type(kind: Any, ndim: int, dtypes: tuple[DType, ...]) -> Any:
    if kind is None:
        return from_dtype(dtypes[0])
    layout = "A" if kind is Global else "C"  # any strides, so that one compilation serves them all
    parts = [types.Array(from_dtype(dtype), ndim, layout) for dtype in dtypes]
    return types.BaseTuple.from_types(parts, kind)


def _gist(error: Exception) -> str:
    """The cause and the kernel's line, out of Numba's pages about the simulator's own calls."""
    text = re.sub(r"\x1b\[\d*m|Failed in nopython.*", "", str(error))
    cause = re.findall(r"index this array.*", text) or re.split(r"There are|During:|File ", text)
    files = {file for file, _ in sites}
    places = [
        f"\n  {file}:{line}: {linecache.getline(file, int(line)).strip()}"
        for name, line in re.findall(r'File "(.*)", line (\d+)', text)
        for file in files
        if file.endswith(name.lstrip("./\\"))  # Numba shortens paths
    ]
    return " ".join(cause[0].split()) + "".join(places[:1])


def _explain(launch: Launch, machine: Any) -> str:
    def coordinates(thread: int) -> Any:
        return tuple(map(int, np.unravel_index(thread, launch.block, order="F")))

    def doing(site: int) -> str:
        return "has finished" if site == DONE else f"waits at line {sites[site][1]}"

    site, other = machine["site"], machine["other"]
    match machine["fault"]:
        case checked.OUT_OF_BOUNDS:
            problem = (
                f"{'negative ' if machine['index'] < 0 else ''}index {machine['index']} is out of "
                f"bounds for axis {machine['axis']}, of length {machine['length']}"
            )
        case checked.RACE:
            problem = (
                f"a race in shared memory: thread {coordinates(other)} uses the same element with "
                "no cuda.syncthreads() in between, and at least one of the two changes it"
            )
        case checked.BARRIER:
            problem = (
                f"a barrier that not all threads reach: thread (0, 0, 0) {doing(site)} while this "
                f"one {doing(other)}"
            )
            site = max(site, other)
        case checked.READ_ONLY:
            problem = "a write to an input; results belong in the outputs"
        case _:
            problem = "a read of memory that nothing wrote"
    block = tuple(int(machine[f"blockIdx_{axis}"]) for axis in "xyz")
    where = f"kernel {launch.name}, block {block}, thread {coordinates(machine['culprit'])}"
    return f"{where}: {problem}\n  {describe(site)}"


def open_runtime() -> Simulator:
    return Simulator()
