"""Elementwise formulas. Each is traced into one kernel, however many operations it has."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minnn.backends.cuda.generate import Compiled, device_function, in_place_kernel, map_kernel
from minnn.backends.cuda.language import THREADS, blocks
from minnn.backends.interface import Array, Formula
from minnn.backends.runtime.array import DeviceArray, merge_axes

#: A kernel's arguments must fit in 4 KB, and Numba passes a vector as seven 8-byte words.
MAX_VECTORS = 64


def map(formula: Formula, *operands: Array) -> DeviceArray:
    compiled = device_function(formula, tuple([operand.dtype for operand in operands]))
    arrays = [operand for operand in operands if isinstance(operand, DeviceArray)]
    shapes = {array.shape for array in arrays}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    assert compiled.dtype is not None
    return _map_into(arrays[0].runtime.empty(shape, compiled.dtype), compiled, operands)


def copy(x: Array) -> Array:
    return x


def copy_into(private: DeviceArray, x: Array) -> None:
    """Storing a value converts it to the array's type, so this serves ``astype`` as well."""
    _map_into(private, device_function(copy, (x.dtype,)), [x])


def astype(x: DeviceArray, dtype: np.dtype[Any]) -> DeviceArray:
    result = x.runtime.empty(x.shape, dtype)
    copy_into(result, x)
    return result


def _map_into(out: DeviceArray, formula: Compiled, operands: Sequence[Array]) -> DeviceArray:
    if not out.size:
        return out
    read = [operands[position] for position in formula.reads]
    is_array = tuple([isinstance(operand, DeviceArray) for operand in read])
    arrays = [out, *(x.broadcast_to(out.shape) for x in read if isinstance(x, DeviceArray))]
    # Every axis costs each thread a division, so merge all that can be merged: usually into one.
    lengths, layouts = merge_axes(out.shape, [array.strides for array in arrays])
    spare = [1] if len(lengths) == 2 else []  # ranks 2 and 3 share a kernel, to compile fewer
    views = (x.view(spare + lengths, spare + s) for x, s in zip(arrays, layouts, strict=True))
    arguments = [next(views), *(next(views) if isinstance(x, DeviceArray) else x for x in read)]
    kernel = map_kernel(formula, is_array, len(spare + lengths))
    out.runtime.launch(kernel, blocks(out.size), THREADS, *arguments)
    return out


def map_in_place(formula: Formula, groups: Sequence[Sequence[DeviceArray]], *scalars: Any) -> None:
    first, width = groups[0], len(groups[0])
    scalars = tuple([first[0].dtype.type(x) if isinstance(x, int | float) else x for x in scalars])
    dtypes = tuple([None if x is None else x.dtype for x in (*first, *scalars)])
    compiled = device_function(formula, dtypes, in_place=True)
    read = [scalars[position - width] for position in compiled.reads if position >= width]
    in_memory = tuple([isinstance(scalar, DeviceArray) for scalar in read])
    read = [scalar.reshape(1) if isinstance(scalar, DeviceArray) else scalar for scalar in read]
    together = (MAX_VECTORS - len(read)) // width
    for start in range(0, len(groups), together):
        some = groups[start : start + together]
        vectors = [array.reshape(-1) for group in some for array in group]
        kernel = in_place_kernel(compiled, len(some), width, in_memory)
        longest = max(vector.size for vector in vectors)
        first[0].runtime.launch(kernel, blocks(longest), THREADS, *vectors, *read)
