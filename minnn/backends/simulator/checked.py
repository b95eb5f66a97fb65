"""The simulator's memory: every load and store of a kernel is rewritten into a call to this file.

Time is counted in *phases*: a new one begins with each block and after each barrier. Two threads
race if they touch one element, one of them changes it, they are not both atomic, and nothing puts
them in order: they are in the same phase, or in different blocks. To notice that, each element
that can change has three *touches*, which say who read it, who wrote it and who used an atomic.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype, njit, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic, overload

from minnn.backends.simulator.arithmetic import fitted

#: How everything that a simulated thread runs is compiled. There is no reference counting, which
#: would cost more than the checks, and dividing by zero gives inf, as on a GPU.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
#: For what only compiled code calls. A way in from Python would take as long again to compile.
INTERNAL = OPTIONS | {"no_cpython_wrapper": True}
internal = njit(**INTERNAL)

COORDINATES = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_RUNNING = "thread me phase block_start is_last_block turns waits"
_COUNTS = "reads writes counter places chains warp in_use"
_FAULT = "fault culprit other axis index length"
#: The simulated machine: which thread is running, what it has counted, and what went wrong.
MACHINE = np.dtype(
    [(f"{name}_{axis}", np.int32) for name in COORDINATES for axis in "xyz"]
    + [(name, np.int64) for name in f"{_RUNNING} {_COUNTS} {_FAULT}".split()]
)
OUT_OF_BOUNDS, UNWRITTEN, SHARED_RACE, GLOBAL_RACE, BARRIER, READ_ONLY, WAIT, TOO_LONG = range(1, 9)
WRITTEN, PROTECTED = 1, 2  # the marks of global memory; 0 is unwritten
#: An element's three touches. Shared memory also notes the phase in which a read of the element
#: has passed all checks, so that further reads need none: that is most of a tiled kernel's work.
READ, WRITE, ATOMIC, CHECKED = range(4)
#: A touch is one number: a multiple of PHASE, plus a multiple of THREAD, plus the site in the
#: source. ``machine.phase`` holds the first part, and ``machine.me`` the first two.
THREAD, PHASE = 2**20, 2**30


class Stop(Exception):
    """A thread went wrong. The details are in the machine's record."""


class Input(NamedTuple):
    """Global memory that this kernel only reads, so that there can be no race."""

    data: Any
    marks: Any


class Global(NamedTuple):
    data: Any
    marks: Any
    touches: Any


class Shared(NamedTuple):
    data: Any
    touches: Any


class Local(NamedTuple):
    data: Any
    marks: Any  # the phase of the last write


@njit(types.void(from_dtype(MACHINE), types.int64, types.int64, types.int64), **INTERNAL)
def report(machine: Any, fault: int, site: int, other: int) -> None:
    """Keep the first fault. But a read came too early if a write follows it, and that is a race."""
    if not machine.fault or fault in (SHARED_RACE, GLOBAL_RACE):
        machine.fault, machine.culprit, machine.other = fault, machine.me + site, other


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


@internal
def _inside(machine: Any, site: int, shape: Any, index: Any) -> Any:
    for axis in range(len(shape)):
        if not 0 <= index[axis] < shape[axis]:
            report(machine, OUT_OF_BOUNDS, site, 0)
            machine.axis, machine.index, machine.length = axis, index[axis], shape[axis]
            raise Stop
    return index


@intrinsic
def _pointer(context: Any, array: Any, at: Any) -> Any:
    """Where ``array[at]`` is. Checks that take pointers serve every rank, and compile only once."""

    def generate(target: Any, builder: Any, _: Any, values: Any) -> Any:
        view = target.make_array(array)(target, builder, values[0])
        index = cgutils.unpack_tuple(builder, values[1])
        return cgutils.get_item_pointer(target, builder, array, view, index)

    return types.CPointer(array.dtype)(array, at), generate


@intrinsic
def _call(context: Any, address: Any, arguments: Any) -> Any:
    def generate(target: Any, builder: Any, _: Any, values: Any) -> None:
        parts = [builder.extract_value(values[1], i) for i in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [part.type for part in parts])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), parts)

    return types.void(address, arguments), generate


@internal
def _count(machine: Any, site: int, element: Any, itemsize: int, is_shared: int) -> None:
    """Under a profile, tell ``warps.py`` of an access."""
    if machine.counter:
        tables = machine.places, machine.chains
        _call(machine.counter, (machine, *tables, site, element, itemsize, np.int64(is_shared)))


@internal
def _touch(machine: Any, site: int, touches: Any, step: int, way: int, race: int) -> None:
    """Stop at a race. Otherwise leave a touch, unless one that can still be raced with is there.

    An element's touches lie ``step`` apart.
    """
    for other_way in range(3):
        other = touches[other_way * step]
        in_earlier_block = race == GLOBAL_RACE and 0 < other < machine.block_start
        if machine.phase <= other < machine.me or in_earlier_block:
            if other_way != way or way == WRITE:
                report(machine, race, site, other)
                raise Stop
        elif other_way == way:
            touches[way * step] = machine.me + site


@internal
def _check_global(machine: Any, site: int, mark: Any, touches: Any, step: int, way: int) -> None:
    if way != READ and mark[0] == PROTECTED:
        report(machine, READ_ONLY, site, 0)
        raise Stop
    _touch(machine, site, touches, step, way, GLOBAL_RACE)
    if way == WRITE:
        mark[0] = WRITTEN
    elif not mark[0]:
        report(machine, UNWRITTEN, site, 0)
        if way == ATOMIC:  # after a plain read the launch goes on, in case a write follows
            raise Stop
    machine.reads += way != WRITE
    machine.writes += way != READ


@internal
def _check_shared(machine: Any, site: int, touches: Any, step: int, way: int) -> None:
    _touch(machine, site, touches, step, way, SHARED_RACE)
    if touches[WRITE * step] < machine.block_start:
        report(machine, UNWRITTEN, site, 0)
    is_settled = max(touches[WRITE * step], touches[ATOMIC * step]) < machine.phase
    touches[CHECKED * step] = machine.phase if is_settled else 0


def _load_input(machine: Any, site: int, array: Any, index: Any) -> Any:
    at = _inside(machine, site, array.data.shape, _widened(index))
    if not array.marks[at]:
        report(machine, UNWRITTEN, site, 0)
        raise Stop
    machine.reads += 1
    _count(machine, site, _pointer(array.data, at), array.data.itemsize, False)
    return array.data[at]


def _use_global(machine: Any, site: int, array: Any, index: Any, way: int) -> Any:
    at = _inside(machine, site, array.data.shape, index)
    touches, step = _pointer(array.touches, (0, *at)), array.touches.strides[0] // 8
    _check_global(machine, site, _pointer(array.marks, at), touches, step, way)
    _count(machine, site, _pointer(array.data, at), array.data.itemsize, False)
    return at


def _use_shared(machine: Any, site: int, array: Any, index: Any, way: int) -> Any:
    at = _inside(machine, site, array.data.shape, index)
    touches, step = _pointer(array.touches, (0, *at)), array.data.size
    if way != READ or touches[CHECKED * step] != machine.phase:
        _check_shared(machine, site, touches, step, way)
    _count(machine, site, _pointer(array.data, at), array.data.itemsize, True)
    return at


def _accesses(use: Any) -> tuple[Any, ...]:
    use = njit(forceinline=True, **INTERNAL)(use)

    def load(machine: Any, site: int, array: Any, index: Any) -> Any:
        return array.data[use(machine, site, array, _widened(index), np.int64(READ))]

    def store(machine: Any, site: int, array: Any, index: Any, value: Any) -> None:
        at = use(machine, site, array, _widened(index), np.int64(WRITE))
        array.data[at] = fitted(value, array.data)

    def atomic(machine: Any, site: int, array: Any, index: Any, value: Any, op: Any) -> Any:
        at = use(machine, site, array, _widened(index), np.int64(ATOMIC))
        old = array.data[at]
        array.data[at] = op(old, fitted(value, array.data))
        return old

    return load, store, atomic


def _load_local(machine: Any, site: int, array: Any, index: Any) -> Any:
    at = _inside(machine, site, array.data.shape, _widened(index))
    if array.marks[at] < machine.block_start:
        report(machine, UNWRITTEN, site, 0)
        raise Stop
    return array.data[at]


def _store_local(machine: Any, site: int, array: Any, index: Any, value: Any) -> None:
    at = _inside(machine, site, array.data.shape, _widened(index))
    array.data[at], array.marks[at] = fitted(value, array.data), machine.phase


_ACCESS = {
    Input: (_load_input, None, None),
    Global: _accesses(_use_global),
    Shared: _accesses(_use_shared),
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


@overload(load, jit_options=OPTIONS | {"forceinline": True})  # a call would double a tile's time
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


@internal
def own(machine: Any, arrays: Any) -> Local:
    """The running thread's local array, out of those of the whole block."""
    return Local(arrays.data[machine.thread], arrays.marks[machine.thread])


@intrinsic
def _check_signals(context: Any) -> Any:
    """Let Python notice Ctrl-C, and pass its KeyboardInterrupt on."""

    def generate(target: Any, builder: Any, *_: Any) -> None:
        python = target.get_python_api(builder)
        check = python._get_function(ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals")
        lock = python.gil_ensure()
        status = builder.call(check, [])
        python.gil_release(lock)
        with builder.if_then(builder.icmp_signed("<", status, status.type(0))):
            target.call_conv.return_exc(builder)

    return types.void(), generate


@internal
def turn(machine: Any) -> None:
    """Called for each thread and each turn of a loop, so that any launch can be stopped."""
    machine.turns += 1
    if machine.turns % 2**20 == 0:
        if machine.fault:  # a value that nothing wrote may have made the loop endless
            raise Stop
        _check_signals()


@internal
def wait(machine: Any, site: int) -> None:
    """A turn of a loop that only watches memory. Other blocks cannot run until this one ends."""
    machine.waits += not machine.is_last_block
    if machine.waits == 2**20:
        report(machine, WAIT, site, 0)
        raise Stop
