"""Elementwise formulas. Each is traced into one kernel, however many operations it has."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from minnn.backends.cuda.generate import map_kernel, unfused
from minnn.backends.cuda.language import THREADS, blocks
from minnn.backends.interface import Array, Formula, Shape
from minnn.backends.runtime.array import DeviceArray, merge_axes
from minnn.backends.runtime.common import destinations
from minnn.backends.runtime.trace import Traced, traced


def map(formula: Formula, *operands: Array) -> DeviceArray:
    program = traced(formula, tuple([operand.dtype for operand in operands]))
    arrays = [operand for operand in operands if isinstance(operand, DeviceArray)]
    shapes = {array.shape for array in arrays}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    out: DeviceArray = arrays[0].runtime.empty(shape, program.dtypes[0])
    _map_into([out], program, operands)
    return out


def update(
    formula: Formula, weight: Array, grad: Array, state: Sequence[Array], settings: Sequence[Any]
) -> list[Array]:
    numbers = [x if isinstance(x, DeviceArray) else weight.dtype.type(x) for x in settings]
    operands, outs = [weight, grad, *state, *numbers], destinations(weight, state)
    program = traced(formula, tuple([operand.dtype for operand in operands]))
    # A replay keeps the settings in memory, and must get the same bits as with plain numbers.
    _map_into(outs, unfused(program), operands)
    return outs


def copy(x: Array) -> Array:
    return x


def copy_into(private: DeviceArray, x: Array) -> None:
    _map_into([private], traced(copy, (x.dtype,)), [x])


def _map_into(outs: list[DeviceArray], formula: Traced, operands: Sequence[Array]) -> None:
    shape, size = outs[0].shape, outs[0].size
    if not size:
        return
    given = [*outs, *(operands[position] for position in formula.reads)]
    arguments = [x.broadcast_to(shape) if type(x) is DeviceArray else x for x in given]
    strides = [x.strides if type(x) is DeviceArray else None for x in arguments]
    kernel, lengths, layouts = _plan(formula, shape, *strides)
    for at, layout in layouts:
        arguments[at] = arguments[at].view(lengths, layout)
    outs[0].runtime.launch(kernel, blocks(size), THREADS, *arguments)


@lru_cache(maxsize=4096)
def _plan(formula: Traced, shape: Shape, *strides: Shape | None) -> tuple[Any, Shape, list[Any]]:
    """The kernel, the shape that it sees, and each array's position and strides in that shape."""
    arrays = {at: each for at, each in enumerate(strides) if each is not None}
    # Every axis costs each thread a division, so merge all that can be merged: usually into one.
    lengths, layouts = merge_axes(shape, list(arrays.values()))
    spare = (1,) if len(lengths) == 2 else ()  # ranks 2 and 3 share a kernel, to compile fewer
    is_array = tuple(each is not None for each in strides[len(formula.dtypes) :])
    kernel = map_kernel(formula, is_array, len(spare) + len(lengths))
    return (
        kernel,
        (*spare, *lengths),
        [(at, (*spare, *s)) for at, s in zip(arrays, layouts, strict=True)],
    )
