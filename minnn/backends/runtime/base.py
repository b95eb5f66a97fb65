"""Every allocation, copy and launch goes through a Runtime, which is where they can be watched."""

import copy
import functools
import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.interface import Shape
from minnn.backends.runtime.array import DeviceArray, row_major
from minnn.backends.runtime.memory import Buffer, Memory, Pool, capacity_for
from minnn.backends.runtime.record import Launch, Loan, Record, current
from minnn.dtypes import DType
from minnn.errors import DeviceError
from minnn.observe import watched

__all__ = ["MAX_THREADS", "Launch", "Runtime"]

#: Kernels count positions in 32 bits.
MAX_ELEMENTS = 2**31 - 1
MAX_GRID, MAX_BLOCK, MAX_THREADS = (2**31 - 1, 65_535, 65_535), (1024, 1024, 64), 1024


class Alarm(threading.local):
    """The cell in which this thread's kernels report an error."""

    cell: DeviceArray | None = None
    armed = False  # whether a kernel may have set it since it was last read


class Runtime(ABC):
    """A compiled device, which fills in the abstract methods."""

    device: str

    def __init__(self) -> None:
        self.pool = Pool()
        self._constants: dict[Any, DeviceArray] = {}
        self._errors: dict[tuple[type, str], tuple[int, Exception]] = {}
        self._alarm = Alarm()
        self._lock = threading.RLock()

    @abstractmethod
    def copy_into(self, private: DeviceArray, x: Any) -> None:
        """The backend's primitive of this name."""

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

    def empty(self, shape: Shape, dtype: DType, strides: Shape | None = None) -> DeviceArray:
        """A new array, to be written. It is row-major, unless ``strides`` give another order."""
        size, strides = math.prod(shape), strides or row_major(shape)
        if dtype.type is np.float16:
            raise TypeError("float16 stays on the host: convert with astype('float32') first")
        if size > MAX_ELEMENTS:
            raise MemoryError(
                f"shape {shape} is over a device's limit of {MAX_ELEMENTS:,} elements"
            )
        record = current.get()
        if record is None or record.runtime is not self or not record.execute:
            return DeviceArray(self._borrow(shape, size, dtype), dtype, shape, strides)
        shelf = record.idle[dtype, size]
        kept = shelf.pop() if shelf else self._borrow(shape, size, dtype)
        self._lend(kept.memory, size)
        record.loans += 1
        return DeviceArray(Loan(kept, shelf, record.loans), dtype, shape, strides)

    def _borrow(self, shape: Shape, size: int, dtype: DType) -> Buffer:
        capacity = capacity_for(size)
        shelf = self.pool.idle[dtype, capacity]
        try:
            memory = shelf.pop()
        except IndexError:
            memory = self._new_memory(capacity, dtype, shape)
        self._lend(memory, size)
        return Buffer(self, memory, shelf, size, size * dtype.itemsize)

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
        with current.set(None):  # a replay skips uploads, so no other array may use this memory
            array = self.empty(values.shape, values.dtype) if into is None else into
        if (record := current.get()) is not None and record.execute:
            record.uploads[array.buffer] = values.tobytes()
        if array.size:
            watched("copy", "to_device", self._write)(array.reshape(-1), values.ravel())
        return array

    def download(self, array: DeviceArray) -> NDArray[Any]:
        if (record := current.get()) is not None:
            record.has_read = True
        self.raise_alarm()
        return self.peek(array)

    def peek(self, array: DeviceArray) -> NDArray[Any]:
        """The values, without first raising an error that a kernel has reported."""
        values = np.empty(array.shape, array.dtype)
        if array.size:
            watched("copy", "to_host", self._read)(values.ravel(), array.contiguous().reshape(-1))
        return values

    def constant(self, make: Callable[..., NDArray[Any]], *arguments: Any) -> DeviceArray:
        """``make(*arguments)``, uploaded once. The 256 most recently used stay on the device."""
        with self._lock, current.set(None):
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
        if self._alarm.cell is None:
            self._alarm.cell = self.upload(np.zeros(1, np.int64))
        with self._lock:
            entry = len(self._errors) + 1, error
            code, _ = self._errors.setdefault((type(error), str(error)), entry)
        self._alarm.armed = True
        return self._alarm.cell, np.int64(code)

    def raise_alarm(self) -> None:
        if self._alarm.armed and self._alarm.cell is not None:
            self._alarm.armed = False
            if code := self.peek(self._alarm.cell)[0]:
                self.upload(np.zeros(1, np.int64), into=self._alarm.cell)
                raise copy.copy(dict(list(self._errors.values()))[code])

    # Kernels

    def launch(self, kernel: Any, grid: int | Shape, block: int | Shape, *arguments: Any) -> None:
        """Run ``kernel[grid, block](*arguments)``, unless the grid is empty."""
        launch = Launch(kernel, _three(grid), _three(block), arguments)
        if 0 in launch.grid:
            return
        if not _within_limits(launch.grid, launch.block):
            raise _beyond_limits(launch)
        if (record := current.get()) is not None and record.runtime is self:
            record.add(launch)
        if self._execute:
            watched("launch", launch.name, self._run)(launch)

    @property
    def _execute(self) -> bool:
        return (record := current.get()) is None or record.execute or record.runtime is not self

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
    def recording(self, execute: bool = True) -> Iterator[Record]:
        """Collect this thread's launches in a block, for ``replayer``."""
        outer, record = current.get(), Record(self, execute and self._execute)
        try:
            with current.set(record):
                yield record
        finally:
            if outer is not None and outer.runtime is self:
                outer += record

    def replayer(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """A function that runs these launches again, on the same memory."""

        def replay() -> None:
            self._alarm.armed = True
            for launch in launches:
                watched("launch", launch.name, self._run)(launch)

        return replay


def _three(size: int | Shape) -> Shape:
    return (size, 1, 1) if isinstance(size, int) else (*size, 1, 1)[: max(3, len(size))]


@functools.lru_cache(maxsize=4096)
def _within_limits(grid: Shape, block: Shape) -> bool:
    sizes = zip(grid + block, MAX_GRID + MAX_BLOCK, strict=False)
    fits = len(grid + block) == 6 and all(0 < n <= most for n, most in sizes)
    return fits and math.prod(block) <= MAX_THREADS


def _beyond_limits(launch: Launch) -> DeviceError:
    code = launch.kernel.py_func.__code__
    return DeviceError(
        f"kernel {launch.name} ({code.co_filename}:{code.co_firstlineno}): grid {launch.grid} "
        f"with block {launch.block} is beyond CUDA's limits: from 1 to {MAX_THREADS} threads "
        f"in a block, a block within {MAX_BLOCK} and a grid within {MAX_GRID}"
    )
