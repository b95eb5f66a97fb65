"""The simulator's memory: every load and store of a kernel is rewritten into a call to this file.

Beside its data each array has *marks*, one per element, that say who wrote it and who read it.
Time is counted in *phases*: a new one begins with each block and after each barrier. Two threads
race if they touch one shared element in one phase, unless both only read or both are atomic.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload

#: How everything that a simulated thread runs is compiled. There is no reference counting, which
#: would cost more than the checks, and dividing by zero gives inf, as on a GPU.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

COORDINATES = ("threadIdx", "blockIdx", "blockDim", "gridDim")
#: The simulated machine: which thread is running, what it has counted, and what went wrong.
MACHINE = np.dtype(
    [(f"{name}_{axis}", np.int32) for name in COORDINATES for axis in "xyz"]
    + [(name, np.int64) for name in ("thread", "phase", "first_phase", "reads", "writes")]
    + [
        (name, np.int64)
        for name in ("fault", "site", "culprit", "other", "axis", "index", "length")
    ]
)
OUT_OF_BOUNDS, UNWRITTEN, RACE, BARRIER, READ_ONLY = range(1, 6)
WRITTEN, PROTECTED = 1, 2  # the marks of global memory; 0 is unwritten
ATOMIC, LANES = 1024, 2048  # a mark in shared memory is phase * LANES + thread, perhaps + ATOMIC


class Stop(Exception):
    """A thread went wrong. The details are in the machine's record."""


class Global(NamedTuple):
    data: Any
    marks: Any


class Shared(NamedTuple):
    data: Any
    marks: Any  # the last write, or the first atomic of the latest phase
    readers: Any  # the first read of the latest phase


class Local(NamedTuple):
    data: Any
    marks: Any  # the phase of the last write


@njit(**OPTIONS)
def report(machine: Any, fault: int, site: int, other: int) -> None:
    machine.fault, machine.site, machine.culprit, machine.other = fault, site, machine.thread, other


@intrinsic
def _widened(context: Any, index: Any) -> Any:
    """An integer, or a tuple of integers of any types, as a tuple of int64."""
    wide = types.UniTuple(types.int64, len(_parts(index)))

    def generate(target: Any, builder: Any, _: Any, arguments: Any) -> Any:
        if isinstance(index, types.BaseTuple):
            return target.cast(builder, arguments[0], index, wide)
        return target.make_tuple(
            builder, wide, [target.cast(builder, arguments[0], index, wide[0])]
        )

    return wide(index), generate


def _parts(index: Any) -> list[Any]:
    return list(index) if isinstance(index, types.BaseTuple) else [index]


@njit(**OPTIONS)
def _inside(machine: Any, site: int, shape: Any, index: Any) -> Any:
    for axis in range(len(shape)):
        if not 0 <= index[axis] < shape[axis]:
            report(machine, OUT_OF_BOUNDS, site, 0)
            machine.axis, machine.index, machine.length = axis, index[axis], shape[axis]
            raise Stop
    return index


def _load_global(machine: Any, site: int, array: Any, index: Any) -> Any:
    at = _inside(machine, site, array.data.shape, _widened(index))
    if not array.marks[at]:
        report(machine, UNWRITTEN, site, 0)
        raise Stop
    machine.reads += 1
    return array.data[at]


def _store_global(machine: Any, site: int, array: Any, index: Any, value: Any) -> None:
    at = _inside(machine, site, array.data.shape, _widened(index))
    if array.marks[at] == PROTECTED:
        report(machine, READ_ONLY, site, 0)
        raise Stop
    machine.writes += 1
    array.data[at], array.marks[at] = value, WRITTEN


def _atomic_global(machine: Any, site: int, array: Any, index: Any, value: Any, op: Any) -> Any:
    old = load(machine, site, array, index)
    store(machine, site, array, index, op(old, value))
    return old


@njit(**OPTIONS)
def _alone(machine: Any, site: int, mark: int) -> None:
    """Stop if another thread left this mark in this phase."""
    if mark >= machine.phase * LANES and mark % ATOMIC != machine.thread:
        report(machine, RACE, site, mark % ATOMIC)
        raise Stop


@njit(**OPTIONS)
def _written(machine: Any, site: int, mark: int) -> None:
    """Note an unwritten element, but go on: if a later thread writes it, the fault is a race."""
    if mark < machine.first_phase * LANES and not machine.fault:
        report(machine, UNWRITTEN, site, 0)


def _load_shared(machine: Any, site: int, array: Any, index: Any) -> Any:
    at, now = _inside(machine, site, array.data.shape, _widened(index)), machine.phase * LANES
    _alone(machine, site, array.marks[at])
    _written(machine, site, array.marks[at])
    if array.readers[at] < now:
        array.readers[at] = now + machine.thread
    return array.data[at]


def _store_shared(machine: Any, site: int, array: Any, index: Any, value: Any) -> None:
    at = _inside(machine, site, array.data.shape, _widened(index))
    _alone(machine, site, array.marks[at])
    _alone(machine, site, array.readers[at])
    array.data[at], array.marks[at] = value, machine.phase * LANES + machine.thread


def _atomic_shared(machine: Any, site: int, array: Any, index: Any, value: Any, op: Any) -> Any:
    at, now = _inside(machine, site, array.data.shape, _widened(index)), machine.phase * LANES
    if not array.marks[at] & ATOMIC:
        _alone(machine, site, array.marks[at])
    _alone(machine, site, array.readers[at])
    _written(machine, site, array.marks[at])
    if array.marks[at] < now:  # the phase's first mark stays, for plain accesses to meet
        array.marks[at] = now + ATOMIC + machine.thread
    old = array.data[at]
    array.data[at] = op(old, value)
    return old


def _load_local(machine: Any, site: int, array: Any, index: Any) -> Any:
    at = _inside(machine, site, array.data.shape, _widened(index))
    if array.marks[at] < machine.first_phase:
        report(machine, UNWRITTEN, site, 0)
        raise Stop
    return array.data[at]


def _store_local(machine: Any, site: int, array: Any, index: Any, value: Any) -> None:
    at = _inside(machine, site, array.data.shape, _widened(index))
    array.data[at], array.marks[at] = value, machine.phase


_ACCESS = {
    Global: (_load_global, _store_global, _atomic_global),
    Shared: (_load_shared, _store_shared, _atomic_shared),
    Local: (_load_local, _store_local, None),
}


def _kind(array: Any, index: Any = None) -> Any:
    """Which memory a Numba type stands for, if any; and a check that the index suits it."""
    kind = getattr(array, "instance_class", None)
    if kind in _ACCESS and index is not None:
        whole = all(isinstance(part, types.Integer) for part in _parts(index))
        if not whole or len(_parts(index)) != array[0].ndim:
            raise TypingError(f"index this array with {array[0].ndim} integer(s), all in one [ ]")
    return kind if kind in _ACCESS else None


# Numba picks the implementation of these three from the types of their arguments.


def load(machine: Any, site: int, array: Any, index: Any) -> Any:
    """``array[index]``"""


def store(machine: Any, site: int, array: Any, index: Any, value: Any) -> None:
    """``array[index] = value``"""


def atomic(machine: Any, site: int, array: Any, index: Any, value: Any, op: Any) -> Any:
    """``array[index] = op(array[index], value)`` in one step, which returns the old value."""


@overload(load, jit_options=OPTIONS)
def _(machine: Any, site: int, array: Any, index: Any) -> Any:
    if kind := _kind(array, index):
        return _ACCESS[kind][0]
    return _load_constant if isinstance(array, types.Array) else _load_from_tuple


def _load_constant(machine: Any, site: int, array: Any, index: Any) -> Any:
    return array[_inside(machine, site, array.shape, _widened(index))]


def _load_from_tuple(machine: Any, site: int, array: Any, index: Any) -> Any:
    return array[_inside(machine, site, (len(array),), _widened(index))[0]]


@overload(store, jit_options=OPTIONS)
def _(machine: Any, site: int, array: Any, index: Any, value: Any) -> Any:
    return _ACCESS[kind][1] if (kind := _kind(array, index)) else None


@overload(atomic, jit_options=OPTIONS)
def _(machine: Any, site: int, array: Any, index: Any, value: Any, op: Any) -> Any:
    return _ACCESS[kind][2] if (kind := _kind(array, index)) else None


@intrinsic
def plain(context: Any, array: Any) -> Any:
    """The array without its marks, to ask for its shape or type."""
    if _kind(array):
        return array[0](array), lambda target, builder, _, args: builder.extract_value(args[0], 0)
    return array(array), lambda target, builder, _, args: args[0]


@njit(**OPTIONS)
def own(machine: Any, arrays: Any) -> Local:
    """The running thread's local array, out of those of the whole block."""
    return Local(arrays.data[machine.thread], arrays.marks[machine.thread])
