"""The runtime of ``"jit"``: its memory is the host's, and a launch runs before it returns."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from minnn.backends.jit.elementwise import copy_into
from minnn.backends.jit.team import Team
from minnn.backends.runtime.array import DeviceArray, row_major
from minnn.backends.runtime.base import Launch, Runtime
from minnn.backends.runtime.memory import Buffer, Memory
from minnn.backends.runtime.record import current
from minnn.dtypes import DType
from minnn.observe import observers

#: An array of more bytes than this, such as a data set, stays where it is when it moves here.
LARGE = 2**24


class Block(NamedTuple):
    values: NDArray[Any]
    address: int


class Jit(Runtime):
    device = "jit"
    copy_into = staticmethod(copy_into)

    def __init__(self) -> None:
        super().__init__()
        self.team = Team()

    def _allocate(self, capacity: int, dtype: DType) -> Block:
        """A vector is read fastest if it lies within one 64-byte line of the cache."""
        memory = np.empty(capacity * dtype.itemsize + 64, np.uint8)
        start = -memory.ctypes.data % 64
        values = memory[start : start + capacity * dtype.itemsize].view(dtype)
        return Block(values, values.ctypes.data)

    def upload(self, values: NDArray[Any], into: DeviceArray | None = None) -> DeviceArray:
        small = values.nbytes <= LARGE
        if into or small or values.dtype == np.float16 or current.get() is not None:
            return super().upload(values, into)
        flat = np.require(values, requirements=["C", "A"]).ravel()  # nobody writes a tensor's array
        buffer = Buffer(self, Memory(Block(flat, flat.ctypes.data)), [], flat.size, flat.nbytes)
        return DeviceArray(buffer, values.dtype, values.shape, row_major(values.shape))

    def _view(self, array: DeviceArray) -> NDArray[Any]:
        values: NDArray[Any] = array.buffer.memory.handle.values
        return values[array.offset : array.offset + array.size]  # only vectors are copied

    def _write(self, destination: DeviceArray, source: NDArray[Any]) -> None:
        self._view(destination)[...] = source

    def _read(self, destination: NDArray[Any], source: DeviceArray) -> None:
        destination[...] = self._view(source)

    def synchronize(self) -> None:
        """A kernel has finished when its launch returns."""

    def launch(self, kernel: Any, grid: Any, block: Any, *arguments: Any) -> None:
        if observers() or current.get() is not None:
            super().launch(kernel, grid, block, *arguments)
        elif grid:  # small kernels take less time than that bookkeeping would
            self.team.run(_packed(*arguments), grid > 1)

    def _run(self, launch: Launch) -> None:
        self.team.run(_packed(*launch.arguments), launch.grid[0] > 1)

    def replayer(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """The whole step is one call of compiled code."""
        one_by_one = super().replayer(launches)
        packed = b"".join(_packed(*launch.arguments) for launch in launches)
        shared = any(launch.grid[0] > 1 for launch in launches)

        def replay() -> None:
            self._alarm.armed = True
            if observers():
                one_by_one()
            else:
                self.team.run(packed, shared)

        return replay


def _packed(*arguments: Any) -> bytes:
    """A launch as 8-byte words: an address for each array, and the bits of each number."""
    *given, plan = arguments
    if plan.pack is None:  # the plan's first launch shows the types
        address = plan.kernel.address([*given, *plan.settings])
        words = [
            "q" if type(x) is DeviceArray else f"{x.dtype.char}{8 - x.itemsize}x" for x in given
        ]
        layout = struct.Struct(f"4q{''.join(words)}")
        length = layout.size + len(plan.packed)
        plan.pack = partial(layout.pack, address, plan.items, plan.tasks, length)
    values = [
        x.buffer.memory.handle.address + x.offset * x.dtype.itemsize
        if type(x) is DeviceArray
        else x
        for x in given
    ]
    packed: bytes = plan.pack(*values) + plan.packed
    return packed


def open_runtime() -> Jit:
    return Jit()
