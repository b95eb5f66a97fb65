"""Making, rearranging and indexing arrays.

Behind its logical shape an array may lie in memory in any order. Convolutions put the batch
innermost, and these functions take care to keep whatever order they are given.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minnn.backends.interface import Array, Shape


def from_host(values: NDArray[Any], device: str) -> Array:
    return values


def to_host(x: Array) -> NDArray[Any]:
    return np.asarray(x)


def synchronize(device: str) -> None:
    """NumPy has finished when it returns."""


def full(shape: Shape, value: Any, dtype: np.dtype[Any], device: str) -> Array:
    return np.full(shape, value, dtype)


def empty_like(x: Array, shape: Shape | None = None) -> Array:
    return np.empty_like(x, shape=shape)


def full_like(x: Array, value: Any, shape: Shape | None = None) -> Array:
    result = np.empty_like(x, shape=shape)
    result.fill(value)
    return result


def memory_order(x: Array) -> list[int]:
    """The axes from outermost to innermost."""
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))


def empty_in_order(shape: Shape, axes: Sequence[int], dtype: DTypeLike) -> Array:
    """A new array that lies with these axes from outermost to innermost."""
    memory = np.empty([shape[axis] for axis in axes], dtype)
    return memory.transpose([axes.index(axis) for axis in range(len(shape))])


def in_memory_order(x: Array, axes: Sequence[int]) -> Array:
    """A copy of ``x`` that lies with these axes from outermost to innermost."""
    return x.transpose(axes).copy().transpose(np.argsort(axes))


def in_order_of(model: Array, x: Array) -> Array:
    """``x``, or a copy of it, with the same axis innermost as ``model``, whose shape it has."""
    if x.strides == model.strides or _innermost(x) == _innermost(model):
        return x
    result = np.empty_like(model, x.dtype)
    result[...] = x
    return result


def _innermost(x: Array) -> int:
    return min(range(x.ndim), key=lambda axis: (x.shape[axis] == 1, abs(x.strides[axis])))


def positions_like(x: Array) -> Array:
    return _positions(x.shape, tuple(memory_order(x)))


@lru_cache(maxsize=8)
def _positions(shape: Shape, axes: Shape) -> Array:
    return in_memory_order(np.arange(np.prod(shape), dtype=np.uint32).reshape(shape), axes)


def reshape(x: Array, shape: Shape) -> Array:
    batch_is_innermost = x.ndim > 1 and x.strides[0] == x.itemsize and len(x) > 1
    if batch_is_innermost and shape[:1] == x.shape[:1]:
        rest = x.transpose(*range(1, x.ndim), 0).reshape(*shape[1:], shape[0])
        return rest.transpose(-1, *range(len(shape) - 1))
    return x.reshape(shape)


def broadcast_to(x: Array, shape: Shape) -> Array:
    return np.broadcast_to(x, shape)


def copy_into(private: Array, x: Array) -> None:
    private[...] = x


def take_rows(x: Array, rows: Array) -> Array:
    return x.take(rows, axis=0) if x.flags.c_contiguous else x[rows]


def put_rows(private: Array, rows: Array, x: Array, add: bool) -> None:
    width = math.prod(private.shape[1:])
    if not add:
        private[rows] = x
    elif width <= 256 and private.flags.c_contiguous:
        # Unlike +=, `at` counts a row that is named twice twice. It is fast only on a vector.
        places = rows[:, None] * width + np.arange(width)
        np.add.at(private.reshape(-1), places.ravel(), x.ravel())
    else:
        for row, values in zip(rows.tolist(), x, strict=True):
            private[row] += values


def check_range(x: Array, low: int, high: int, error: Exception) -> None:
    if x.size and (x.min() < low or x.max() >= high):
        raise error
