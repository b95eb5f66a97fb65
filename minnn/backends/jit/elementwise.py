"""Elementwise formulas. Each is traced into one kernel, so its steps never leave the registers.

The kernel walks through the result in the order of its memory, as planes of rows. Along a row, an
operand lies side by side, or stays the same, or has some other stride. Each mix of those gets its
own loop, since only the first two can be read a vector at a time.
"""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from minnn.backends.interface import Array, Formula, Shape
from minnn.backends.jit.kernel import (
    Kernel,
    Plan,
    by_stride,
    inline,
    offsets,
    remembered,
    tasks_for,
)
from minnn.backends.jit.llvm import no_overlap
from minnn.backends.jit.maths import vector_math
from minnn.backends.runtime import RUNTIMES
from minnn.backends.runtime.array import DeviceArray, broadcast_strides, merge_axes, row_major
from minnn.backends.runtime.common import destinations
from minnn.backends.runtime.trace import TYPES, Traced, define, traced

_NAMES = {"math": vector_math, "inline": inline, "no_overlap": no_overlap}
_NAMES |= {name: getattr(numba, name) for name in TYPES}

#: An operand's shape, strides and type, or None for a number.
type Layout = tuple[Shape, Shape, np.dtype[Any]] | None


def map(formula: Formula, *operands: Array) -> DeviceArray:
    program = traced(formula, tuple([x.dtype for x in operands]))
    shape, strides, plan = _map_plan(program, _layouts(operands))
    out = RUNTIMES["jit"].empty(shape, program.dtypes[0], strides)
    plan.launch(out, *[operands[at] for at in program.reads])
    return out


def update(
    formula: Formula, weight: Array, grad: Array, state: Sequence[Array], settings: Sequence[Any]
) -> list[Array]:
    numbers = [x if type(x) is DeviceArray else weight.dtype.type(x) for x in settings]
    operands, outs = [weight, grad, *state, *numbers], destinations(weight, state)
    program = traced(formula, tuple([x.dtype for x in operands]))
    in_place = tuple([out is old for out, old in zip(outs, (weight, *state), strict=True)])
    arguments = [*outs, *[operands[at] for at in program.reads]]
    _plan(program, weight.shape, _layouts(arguments), in_place).launch(*arguments)
    return outs


def copy(x: Array) -> Array:
    return x


def is_true(x: Array) -> Array:
    return x != 0


def copy_into(private: DeviceArray, x: Array) -> None:
    program = traced(is_true if private.dtype == bool else copy, (x.dtype,))
    _plan(program, private.shape, _layouts((private, x)), (False,)).launch(private, x)


def _layouts(operands: Sequence[Array]) -> tuple[Layout, ...]:
    return tuple(
        [(x.shape, x.strides, x.dtype) if type(x) is DeviceArray else None for x in operands]
    )


@remembered
def _map_plan(program: Traced, layouts: tuple[Layout, ...]) -> tuple[Shape, Shape, Plan]:
    """The result's shape and strides, and the launch. It lies in memory as its operands do."""
    arrays = [layout for layout in layouts if layout is not None]
    shape = np.broadcast_shapes(*[layout[0] for layout in arrays])
    whole = [strides for own, strides, _ in arrays if own == shape and 0 not in strides]
    strides = strides_in_order(shape, by_stride(whole[-1]) if whole else range(len(shape)))
    given = (shape, strides, program.dtypes[0]), *[layouts[at] for at in program.reads]
    return shape, strides, _plan(program, shape, given, (False,))


def strides_in_order(shape: Shape, order: Sequence[int]) -> Shape:
    """The strides of a new array whose axes lie in this order, from outermost to innermost."""
    strides = row_major(tuple(shape[axis] for axis in order))
    return tuple(strides[order.index(axis)] for axis in range(len(shape)))


@remembered
def _plan(
    program: Traced, shape: Shape, layouts: tuple[Layout, ...], in_place: tuple[bool, ...]
) -> Plan:
    """``layouts`` are those of the results, and then of the operands that the formula reads."""
    arrays = [
        broadcast_strides(*layout[:2], len(shape)) for layout in layouts if layout is not None
    ]
    order = by_stride(arrays[0])
    lengths, strides = merge_axes(
        tuple(shape[axis] for axis in order), [tuple(each[a] for a in order) for each in arrays]
    )
    *planes, rows, columns = [1, *lengths]
    strides = [[0, *each] for each in strides]
    starts = np.stack([offsets(*zip(planes, each, strict=False)) for each in strides], axis=1)
    steps = np.array([each[-2:] for each in strides], np.int64)
    along = [{0: "same", 1: "next"}.get(step, "apart") for step in steps[:, 1]]
    size = math.prod(shape)
    if size <= 512 and set(along) != {"next"}:  # too few to compile a loop of their own for
        along = ["apart"] * len(along)
    cost = size * (1 + 3 * ("apart" in along) + len(program.lines) / 8)
    blocks = _blocks(tasks_for(cost), len(starts), rows, columns)
    kinds = tuple("number" if layout is None else along.pop(0) for layout in layouts)
    return Plan(
        _kernel(program, kinds, in_place),
        len(blocks),
        cost / max(1, len(blocks)),
        blocks,
        starts,
        steps,
    )


def _blocks(tasks: int, *lengths: int) -> NDArray[np.int64]:
    """Cut the outer axes first. For each block, where it starts and ends along each axis."""
    stretches = []
    for length in lengths:
        parts = min(tasks, length)
        stretches.append(list(pairwise(np.linspace(0, length, parts + 1, dtype=np.int64))))
        tasks = math.ceil(tasks / max(1, parts))
    return np.array(list(product(*stretches)), np.int64)


@functools.cache
def _kernel(program: Traced, kinds: tuple[str, ...], in_place: tuple[bool, ...]) -> Kernel:
    """Write the loops around the formula."""
    count = len(program.dtypes)
    names = [f"out{n}" for n in range(count)]
    names += [f"{program.arguments[at]}_" for at in program.reads]
    cells = names.copy()
    arrays = [at for at, kind in enumerate(kinds) if kind != "number"]
    for n, at in enumerate(arrays):
        column = {"same": "", "next": " + i", "apart": f" + i * steps[{2 * n + 1}]"}[kinds[at]]
        cells[at] += f"[starts[plane * {len(arrays)} + {n}] + row * steps[{2 * n}]{column}]"
    for n in range(count):
        if in_place[n]:  # an update's operands are the weight, its gradient, and the state
            cells[count + program.reads.index(n + 1 if n else 0)] = cells[n]
    # An optimizer's state fades toward 0, through numbers so tiny that many processors slow down.
    stored = ["y0"] + [
        f"y{n} * {t}(not abs(y{n}) < {t}({np.finfo(t).tiny}))"
        for n, t in enumerate(program.dtypes[1:], 1)
    ]
    indent = " " * 20
    lines = [
        "@inline",
        *program.lines,
        f"def {program.name}(first, end, {', '.join(names)}, blocks, starts, steps):",
        "    no_overlap()",
        "    for block in range(6 * first, 6 * end, 6):",
        "        for plane in range(blocks[block], blocks[block + 1]):",
        "            for row in range(blocks[block + 2], blocks[block + 3]):",
        "                for i in range(blocks[block + 4], blocks[block + 5]):",
        f"{indent}{', '.join(f'y{n}' for n in range(count))} = formula(",
        *(f"{indent}    {cell}," for cell in cells[count:]),
        f"{indent})",
        *(f"{indent}{cell} = {value}" for cell, value in zip(cells, stored, strict=False)),
    ]
    return Kernel(define(program.name, lines, _NAMES), source="\n".join(lines))
