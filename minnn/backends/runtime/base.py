"""Every allocation, copy and launch goes through a Runtime, which is where they can be watched."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from minnn.backends.interface import Shape
from minnn.backends.runtime.array import DeviceArray, row_major
from minnn.backends.runtime.memory import Buffer, Memory, Pool, capacity_for
from minnn.dtypes import DType
from minnn.errors import DeviceError
from minnn.observe import watched

#: Kernels count positions in 32 bits.
MAX_ELEMENTS = 2**31 - 1
MAX_GRID, MAX_BLOCK, MAX_THREADS = (2**31 - 1, 65_535, 65_535), (1024, 1024, 64), 1024


class Launch(NamedTuple):
    """One call of a kernel: ``kernel[grid, block](*arguments)``."""

    kernel: Any
    grid: Shape
    block: Shape
    arguments: tuple[Any, ...]  # DeviceArrays and NumPy scalars

    @property
    def name(self) -> str:
        return str(self.kernel.py_func.__name__)


class Runtime(ABC):
    """A device. The driver and the simulator each fill in the abstract methods."""

    device: str

    def __init__(self) -> None:
        self.pool = Pool()
        self._record: list[Launch] | None = None
        self._execute = True
        self._constants: dict[Any, DeviceArray] = {}
        self._alarms: dict[tuple[type, str], tuple[int, Exception]] = {}
        self._alarm: DeviceArray | None = None
        self._armed = False  # whether a kernel may have set the alarm since it was last read

    @abstractmethod
    def _allocate(self, capacity: int, dtype: DType) -> Any:
        """New memory, or MemoryError."""

    @abstractmethod
    def _view(self, array: DeviceArray) -> Any:
        """The array in the form in which a kernel takes it."""

    @abstractmethod
    def _write(self, destination: DeviceArray, source: NDArray[Any]) -> None: ...

    @abstractmethod
    def _read(self, destination: NDArray[Any], source: DeviceArray) -> None: ...

    @abstractmethod
    def _run(self, launch: Launch) -> tuple[int, int] | None:
        """Start the kernel. The simulator returns its reads and writes of global memory."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all that has been started."""

    def _lend(self, memory: Memory, size: int) -> None:  # noqa: B027
        """Called when memory goes to a new array."""

    def protect(self, array: DeviceArray) -> None:  # noqa: B027
        """From now on it is a mistake to write this array. Only the simulator can tell."""

    def check_written(self, array: DeviceArray, writer: str) -> None:  # noqa: B027
        """Raise if ``writer`` left part of the array unwritten. Only the simulator can tell."""

    # Memory

    def empty(self, shape: Shape, dtype: DType) -> DeviceArray:
        """A new row-major array, to be written."""
        size = math.prod(shape)
        if dtype == np.float16:
            raise TypeError("float16 stays on the host: convert with astype('float32') first")
        if size > MAX_ELEMENTS:
            raise MemoryError(
                f"shape {shape} is over a device's limit of {MAX_ELEMENTS:,} elements"
            )
        capacity = capacity_for(size)
        shelf = self.pool.idle[dtype, capacity]
        memory = shelf.pop() if shelf else self._new_memory(capacity, dtype, shape)
        self._lend(memory, size)
        buffer = Buffer(self, memory, shelf, size, size * dtype.itemsize)
        return DeviceArray(buffer, dtype, shape, row_major(shape))

    def _new_memory(self, capacity: int, dtype: DType, shape: Shape) -> Memory:
        allocate = watched("allocate", self.device, self._allocate)
        for _ in range(2):
            try:
                memory = Memory(allocate(capacity, dtype))
            except MemoryError:
                self.pool.give_back()
            else:
                self.pool.owned.add(memory)
                return memory
        raise MemoryError(
            f"'{self.device}' is out of memory: asked for {math.prod(shape) * dtype.itemsize:,} "
            f"bytes ({dtype} of shape {shape}) while tensors hold {self.pool.bytes_in_use:,}. "
            "Use smaller batches, and no_grad() when only measuring"
        )

    def upload(self, values: NDArray[Any], into: DeviceArray | None = None) -> DeviceArray:
        array = self.empty(values.shape, values.dtype) if into is None else into
        if array.size:
            watched("copy", "to_device", self._write)(array.reshape(-1), values.ravel())
        return array

    def download(self, array: DeviceArray) -> NDArray[Any]:
        self._raise_alarm()
        values = np.empty(array.shape, array.dtype)
        if array.size:
            watched("copy", "to_host", self._read)(values.ravel(), array.contiguous().reshape(-1))
        return values

    def constant(self, make: Callable[..., NDArray[Any]], *arguments: Any) -> DeviceArray:
        """``make(*arguments)``, uploaded once. The 256 most recently used stay on the device."""
        array = self._constants.pop((make, arguments), None) or self.upload(make(*arguments))
        self._constants[make, arguments] = array
        if len(self._constants) > 256:
            del self._constants[next(iter(self._constants))]
        return array

    # Errors that only a kernel can see

    def alarm(self, error: Exception) -> tuple[DeviceArray, np.int64]:
        """A cell and a code. If a kernel stores the one in the other, the next download raises.

        A kernel cannot raise, and asking after each one whether all went well would stall the GPU.
        """
        if self._alarm is None:
            self._alarm = self.upload(np.zeros(1, np.int64))
        entry = len(self._alarms) + 1, error
        code, _ = self._alarms.setdefault((type(error), str(error)), entry)
        self._armed = True
        return self._alarm, np.int64(code)

    def _raise_alarm(self) -> None:
        if self._armed and self._alarm is not None:
            self._armed = False
            if code := self.download(self._alarm)[0]:
                self.upload(np.zeros(1, np.int64), into=self._alarm)
                raise copy.copy(dict(self._alarms.values())[code])

    # Kernels

    def launch(self, kernel: Any, grid: int | Shape, block: int | Shape, *arguments: Any) -> None:
        """Run ``kernel[grid, block](*arguments)``, unless the grid is empty."""
        launch = Launch(kernel, _three(grid), _three(block), arguments)
        if 0 in launch.grid:
            return
        _check_limits(launch)
        if self._record is not None:
            self._record.append(launch)
        if self._execute:
            watched("launch", launch.name, self._run)(launch)

    def _arguments(self, launch: Launch) -> list[Any]:
        return [self.view(x) if isinstance(x, DeviceArray) else x for x in launch.arguments]

    def view(self, array: DeviceArray) -> Any:
        """``_view``, remembered: a step comes back to the same memory in the same shapes."""
        views, key = array.buffer.memory.views, (array.shape, array.strides, array.offset)
        if key not in views:
            if len(views) > 64:
                views.clear()
            views[key] = self._view(array)
        return views[key]

    @contextmanager
    def recording(self, execute: bool = True) -> Iterator[list[Launch]]:
        """Collect the launches of a block. The list keeps their arrays alive, for ``replayer``."""
        before = self._record, self._execute
        launches: list[Launch] = []
        self._record, self._execute = launches, execute and self._execute
        try:
            yield launches
        finally:
            self._record, self._execute = before
            if self._record is not None:
                self._record += launches

    def replayer(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """A function that runs these launches again, on the same memory."""

        def replay() -> None:
            self._armed = True
            for launch in launches:
                watched("launch", launch.name, self._run)(launch)

        return replay


def _three(size: int | Shape) -> Shape:
    return (size, 1, 1) if isinstance(size, int) else (*size, 1, 1)[: max(3, len(size))]


def _check_limits(launch: Launch) -> None:
    sizes = zip(launch.grid + launch.block, MAX_GRID + MAX_BLOCK, strict=False)
    fits = len(launch.grid + launch.block) == 6 and all(0 < n <= most for n, most in sizes)
    if not fits or math.prod(launch.block) > MAX_THREADS:
        code = launch.kernel.py_func.__code__
        raise DeviceError(
            f"kernel {launch.name} ({code.co_filename}:{code.co_firstlineno}): grid {launch.grid} "
            f"with block {launch.block} is beyond CUDA's limits: from 1 to {MAX_THREADS} threads "
            f"in a block, a block within {MAX_BLOCK} and a grid within {MAX_GRID}"
        )
