"""A record of launches, which can be run again without the Python that decided on them."""

from collections import defaultdict
from contextvars import ContextVar
from typing import Any, NamedTuple

from minnn.backends.interface import Shape
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.memory import Buffer
from minnn.dtypes import DType


class Launch(NamedTuple):
    """One call of a kernel: ``kernel[grid, block](*arguments)``."""

    kernel: Any
    grid: Shape
    block: Shape
    arguments: tuple[Any, ...]  # DeviceArrays and numbers

    @property
    def name(self) -> str:
        return str(self.kernel.py_func.__name__)


class Loan:
    """One use of a buffer that a record owns. When it ends, a later array may use that buffer."""

    private = False

    def __init__(self, kept: Buffer, shelf: list[Buffer], number: int) -> None:
        self.kept, self.shelf, self.number = kept, shelf, number
        self.runtime, self.memory, self.size = kept.runtime, kept.memory, kept.size

    def __del__(self) -> None:
        self.shelf.append(self.kept)


class Record(list[Launch]):
    """The launches of a block of code. It keeps all the memory that they use."""

    def __init__(self, runtime: object, execute: bool) -> None:
        super().__init__()
        self.runtime, self.execute = runtime, execute
        self.has_read = False  # whether the host has looked at a value, which a replay would skip
        #: The launches in a form that is equal for two records that do the same.
        self.outline: list[Any] = []
        self.uploads: dict[Any, bytes] = {}  # by buffer
        self.idle: dict[tuple[DType, int], list[Buffer]] = defaultdict(list)
        self.loans = 0

    def add(self, launch: Launch) -> None:
        self.append(launch._replace(arguments=tuple(map(self._kept, launch.arguments))))
        self.outline.append(launch._replace(arguments=tuple(map(self._outline, launch.arguments))))

    def _kept(self, x: Any) -> Any:
        """Holding an array itself would stop its loan from ending."""
        if isinstance(x, DeviceArray) and self._lent(x.buffer):
            return DeviceArray(x.buffer.kept, x.dtype, x.shape, x.strides, x.offset)
        return x

    def _outline(self, x: Any) -> Any:
        if not isinstance(x, DeviceArray):
            return repr(x)
        name = x.buffer.number if self._lent(x.buffer) else self.uploads.get(x.buffer, x.buffer)
        return name, x.dtype, x.shape, x.strides, x.offset

    def _lent(self, buffer: Any) -> bool:
        return isinstance(buffer, Loan) and any(buffer.shelf is each for each in self.idle.values())


#: What this thread is recording into, if anything.
current: ContextVar[Record | None] = ContextVar("record", default=None)
