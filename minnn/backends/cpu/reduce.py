"""Sums, maxima and minima over axes."""

import numpy as np

from minnn.backends.cpu.layout import memory_order
from minnn.backends.interface import Array, Shape

#: Adding more float32 values than this one after another loses digits that a variance needs.
LONG = 64


def reduce(combine: np.ufunc, x: Array, axes: Shape) -> Array:
    if combine is np.add and len(axes) == 1:
        return _sum(x, axes[0])
    one_short_run = len(axes) == x.ndim and x.size <= 16 * LONG and x.flags.forc
    if combine is not np.add or one_short_run or not axes:
        return np.asarray(combine.reduce(x, axes, keepdims=True))
    if len(axes) == x.ndim:
        return _sum(x.ravel("K"), 0).reshape((1,) * x.ndim)
    # Outermost axis first: whole rows are then added at a time, and the rest is small.
    for axis in sorted(axes, key=lambda axis: -x.strides[axis]):
        x = _sum(x, axis)
    return x


def _sum(x: Array, axis: int) -> Array:
    length, in_runs = x.shape[axis], x.strides[axis] == x.itemsize
    longest = 16 * LONG if in_runs else LONG  # a run is added in many lanes, each with its total
    if length > longest:
        return _sum_in_blocks(x.swapaxes(0, axis), longest).swapaxes(0, axis)
    # NumPy starts a loop for each run, and uses one core. BLAS can do all as a product with ones.
    if x.dtype.kind == "f" and in_runs and x.size > LONG**2:
        runs = x.swapaxes(-1, axis)
        sums = runs.reshape(-1, length) @ np.ones(length, x.dtype)
        return sums.reshape(*runs.shape[:-1], 1).swapaxes(-1, axis)
    if x.dtype.kind == "f" and x.size > LONG**3 and min(x.strides) > 0:
        order = memory_order(x)
        lying, place = x.transpose(order), order.index(axis)
        sums = np.ones(length, x.dtype) @ lying.reshape(*lying.shape[: place + 1], -1)
        kept = [1 if each == axis else x.shape[each] for each in order]
        return sums.reshape(kept).transpose(np.argsort(order))
    return np.add.reduce(x, axis, keepdims=True)


def _sum_in_blocks(x: Array, block: int) -> Array:
    """Add up the rows: each block of them in their own type, and the blocks' sums in a wide one."""
    whole = len(x) // block * block
    sums = _sum(x[:whole].reshape(whole // block, block, *x.shape[1:]), 1)
    wide = np.float64 if x.dtype.kind == "f" else None
    return (sums.sum(0, wide) + x[whole:].sum(0)).astype(x.dtype)


def find(combine: np.ufunc, x: Array) -> Array:
    return np.asarray(x.argmax(-1) if combine is np.maximum else x.argmin(-1), np.int64)
