"""What a kernel is on ``"jit"``: a Python function that Numba compiles.

A launch has numbered *items* of work, such as rows. They are cut into *tasks*, which may run in any
order and on any core. A kernel gets its task's first item and its end, then a pointer to each
array, then numbers and tables. ``x[i]`` is the element i places after a pointer.
"""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from minnn.backends.jit import llvm
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.cache import cached
from minnn.observe import watched

#: Dividing by zero gives inf and raises nothing, and there are no Python objects to count.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
#: Handing a task to another core costs about as much as this many simple operations on elements.
SMALLEST_TASK = 16_384
#: A few tasks for each core let the cores finish together. More would only add handovers.
MOST_TASKS = 64

_compiling = threading.RLock()


def inline(function: Any = None, **options: Any) -> Any:
    """Compile a function that kernels call, into each of them."""
    no_wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiler = numba.njit(forceinline=True, **no_wrappers, **OPTIONS, **options)
    return compiler if function is None else compiler(function)


class Kernel:
    """A function, and its machine code for each list of argument types that it has been given."""

    def __init__(self, function: Callable[..., None], source: str = "") -> None:
        self.py_func = function
        self.overloads: dict[tuple[Any, ...], int] = {}
        given = inspect.getclosurevars(function).nonlocals.values()
        constants = [each for each in given if isinstance(each, int | tuple)]
        # The cache adds minnn's own source. With that, this is all that the machine code rests on.
        self._key = function.__module__, function.__qualname__, source, constants, llvm.TARGET

    def address(self, arguments: Sequence[Any]) -> int:
        """Where the C function ``(address of the packed arguments, first, end)`` is."""
        kinds = tuple(map(_type_of, arguments))
        with _compiling:
            if kinds not in self.overloads:
                self.overloads[kinds] = watched("compile", self.py_func.__name__, self._load)(kinds)
        return self.overloads[kinds]

    def _load(self, kinds: tuple[Any, ...]) -> int:
        key = repr((self._key, kinds))
        name = "kernel_" + hashlib.sha256(key.encode()).hexdigest()
        code = cached(key, lambda: llvm.machine_code(self.compile(kinds), name))
        return llvm.install(code, name)

    def compile(self, kinds: tuple[Any, ...]) -> Any:
        """Have Numba turn the function into LLVM's instructions, for arguments of these types."""
        compiler, signature = inline(self.py_func), (numba.int64, numba.int64, *kinds)
        compiler.compile(signature)
        return compiler.overloads[signature]


def _type_of(argument: Any) -> Any:
    if isinstance(argument, DeviceArray | np.ndarray):
        stored = np.uint8 if argument.dtype == bool else argument.dtype  # a boolean is 0 or 1
        return numba.types.CPointer(numba.from_dtype(np.dtype(stored)))
    return numba.from_dtype(argument.dtype) if isinstance(argument, np.generic) else numba.int64


class Plan:
    """All of a launch that depends only on shapes: the kernel, the tasks, and its last arguments.

    ``cost`` is that of one item. A step asks for the same plans again and again, so the functions
    that make them are cached.
    """

    def __init__(self, kernel: Kernel, items: int, cost: float, *settings: Any) -> None:
        self.kernel, self.items, self.tasks = kernel, items, min(items, tasks_for(items * cost))
        self.settings = [np.ravel(x) if isinstance(x, np.ndarray) else int(x) for x in settings]
        words = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in self.settings]
        self.packed = np.array(words, np.int64).tobytes()
        self.pack: Any = None  # see device.py

    def __repr__(self) -> str:
        return f"Plan({self.kernel.py_func.__name__}, {self.items}, {self.packed.hex()})"

    def launch(self, *arguments: Any) -> None:
        arguments[0].runtime.launch(self.kernel, self.tasks, 1, *arguments, self)


remembered = functools.lru_cache(maxsize=1024)


def tasks_for(cost: float) -> int:
    """A power of two. The number of cores plays no part, so it cannot change a result."""
    return 1 << (max(1, min(int(cost / SMALLEST_TASK), MOST_TASKS)).bit_length() - 1)


def offsets(*axes: tuple[int, int]) -> NDArray[np.int64]:
    """Where each point of a grid lies, in row-major order, given a (length, stride) per axis."""
    table = np.zeros(1, np.int64)
    for length, stride in axes:
        table = (table[:, None] + np.arange(length) * stride).ravel()
    return table


def by_stride(strides: Sequence[int]) -> list[int]:
    """The axes in the order in which they lie in memory, from outermost to innermost."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


@remembered
def by_rows(kernel: Kernel, rows: int, length: int, kind: object, cost: float = 1) -> Plan:
    """The plan of a kernel whose last argument is ``length``, for arrays of one ``kind``."""
    return Plan(kernel, rows, length * cost, length)
