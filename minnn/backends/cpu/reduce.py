"""Sums, maxima and minima over axes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from minnn.backends.interface import Array, Shape

#: Adding more float32 values than this one after another loses digits that a variance needs.
LONG = 64


def reduce(combine: np.ufunc, x: Array, axes: Shape) -> Array:
    if combine is not np.add or not axes:
        return np.asarray(combine.reduce(x, axes, keepdims=True))
    if len(axes) == 1:
        return _sum(x, axes[0])
    if len(axes) == x.ndim:
        return _sum(x.ravel("K"), 0).reshape((1,) * x.ndim)
    # Outermost axis first: whole rows are then added at a time, and the rest is small.
    for axis in sorted(axes, key=lambda axis: -x.strides[axis]):
        x = _sum(x, axis)
    return x


def _sum(x: Array, axis: int) -> Array:
    length = x.shape[axis]
    # Neighbours in memory are added in many lanes at once, each with its own total.
    longest = 16 * LONG if x.strides[axis] == x.itemsize else LONG
    if length > longest:
        return _sum_in_blocks(x.swapaxes(0, axis), longest).swapaxes(0, axis)
    if x.size > LONG * LONG and x.ndim == 2 and x.dtype.kind == "f" and x.flags.forc:
        ones = _ones(length, x.dtype)  # as a product, BLAS does it several times as fast
        return x.dot(ones)[:, None] if axis else ones.dot(x)[None]
    return np.add.reduce(x, axis, keepdims=True)


@lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def _sum_in_blocks(x: Array, block: int) -> Array:
    """Add up the rows: each block of them in their own type, and the blocks' sums in a wide one."""
    whole = len(x) // block * block
    sums = _sum(x[:whole].reshape(whole // block, block, *x.shape[1:]), 1)
    wide = np.float64 if x.dtype.kind == "f" else None
    return (sums.sum(0, wide) + x[whole:].sum(0)).astype(x.dtype)


def find(combine: np.ufunc, x: Array) -> Array:
    return np.asarray(x.argmax(-1) if combine is np.maximum else x.argmin(-1), np.int64)
