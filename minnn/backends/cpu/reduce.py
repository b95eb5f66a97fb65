"""Sums, maxima and minima over axes."""

from __future__ import annotations

import numpy as np

from minnn.backends.interface import Array, Shape

#: Adding more float32 values than this one after another loses digits that a variance needs.
LONG = 64


def reduce(combine: np.ufunc, x: Array, axes: Shape) -> Array:
    # Outermost axis first: NumPy then combines whole rows at a time, and the rest is small.
    for axis in axes if len(axes) < 2 else sorted(axes, key=lambda axis: -x.strides[axis]):
        if combine is not np.add or (x.size <= LONG * LONG and x.shape[axis] <= LONG):
            x = combine.reduce(x, axis, keepdims=True)
        elif x.strides[axis] == x.itemsize:
            x = _sum_of_runs(x.swapaxes(-1, axis)).swapaxes(-1, axis)
        else:
            x = _sum_in_blocks(x.swapaxes(0, axis)).swapaxes(0, axis)
    return x


def _sum_of_runs(x: Array) -> Array:
    """Add up contiguous runs. NumPy does that pairwise, which is accurate at any length; BLAS,
    as a product with ones, is several times faster on many runs and as good on short ones."""
    length = x.shape[-1]
    if x.dtype.kind != "f" or not 1 < length <= 16 * LONG or x.size < 8 * LONG * LONG:
        return x.sum(-1, keepdims=True)
    return (x.reshape(-1, length) @ np.ones(length, x.dtype)).reshape(*x.shape[:-1], 1)


def _sum_in_blocks(x: Array) -> Array:
    """Add up the rows: each block of them in their own type, and the blocks' sums in a wide one."""
    if len(x) <= LONG:
        return x.sum(0, keepdims=True)
    whole = len(x) // LONG * LONG
    sums = x[:whole].reshape(whole // LONG, LONG, *x.shape[1:]).sum(1)
    wide = np.float64 if x.dtype.kind == "f" else None
    return (sums.sum(0, wide, keepdims=True) + x[whole:].sum(0)).astype(x.dtype)


def find(combine: np.ufunc, x: Array) -> Array:
    return np.asarray(x.argmax(-1) if combine is np.maximum else x.argmin(-1), np.int64)
