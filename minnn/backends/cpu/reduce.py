"""Sums, maxima and minima over axes."""

from __future__ import annotations

import numpy as np

from minnn.backends.interface import Array, Shape

#: Adding more float32 values than this one after another loses digits that a variance needs.
LONG = 128


def reduce(combine: np.ufunc, x: Array, axes: Shape) -> Array:
    # Outermost axis first: NumPy then combines whole rows at a time, and the rest is small.
    for axis in sorted(axes, key=lambda axis: -x.strides[axis]):
        # Along contiguous memory NumPy sums pairwise, which is accurate at any length.
        drifts = combine is np.add and x.shape[axis] > LONG and x.strides[axis] != x.itemsize
        if drifts and x.dtype == np.float32:
            x = combine.reduce(x, axis, np.float64, keepdims=True).astype(x.dtype)
        else:
            x = combine.reduce(x, axis, keepdims=True)
    return x


def find(combine: np.ufunc, x: Array) -> Array:
    return np.asarray(x.argmax(-1) if combine is np.maximum else x.argmin(-1), np.int64)
