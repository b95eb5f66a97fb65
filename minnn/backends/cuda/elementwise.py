"""Elementwise formulas. Each is traced into one kernel, however many operations it has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minnn.backends.cuda.generate import map_kernel
from minnn.backends.cuda.language import THREADS, blocks
from minnn.backends.interface import Array, Formula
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
    _map_into(outs, traced(formula, tuple([operand.dtype for operand in operands])), operands)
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
    arrays = [x.broadcast_to(shape) for x in given if isinstance(x, DeviceArray)]
    # Every axis costs each thread a division, so merge all that can be merged: usually into one.
    lengths, layouts = merge_axes(shape, [array.strides for array in arrays])
    spare = [1] if len(lengths) == 2 else []  # ranks 2 and 3 share a kernel, to compile fewer
    views = (x.view(spare + lengths, spare + s) for x, s in zip(arrays, layouts, strict=True))
    arguments = [next(views) if isinstance(x, DeviceArray) else x for x in given]
    is_array = tuple([isinstance(x, DeviceArray) for x in given[len(outs) :]])
    kernel = map_kernel(formula, is_array, len(spare + lengths))
    outs[0].runtime.launch(kernel, blocks(size), THREADS, *arguments)
