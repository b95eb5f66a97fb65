"""The matrix product, which NumPy hands to BLAS."""

from __future__ import annotations

import numpy as np

from minnn.backends.interface import Array


def matmul(a: Array, b: Array, bias: Array | None = None, like: Array | None = None) -> Array:
    if 0 in a.strides or 0 in b.strides:  # BLAS cannot read a broadcast
        a, b = a.copy("K"), b.copy("K")
    # With one term to each sum this is an outer product, at which NumPy's matmul is slow.
    multiply = np.matmul if a.shape[-1] != 1 else np.dot if a.ndim == b.ndim == 2 else np.multiply
    by_columns = like is not None and like.flags.fnc  # the same numbers, in another order
    product = multiply(b.mT, a.mT).mT if by_columns else multiply(a, b)
    if bias is not None:
        product += bias
    return product
