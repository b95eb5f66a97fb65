"""The matrix product, which NumPy hands to BLAS."""

from __future__ import annotations

from minnn.backends.cpu.layout import batch_is_innermost
from minnn.backends.interface import Array


def matmul(a: Array, b: Array, bias: Array | None = None, like: Array | None = None) -> Array:
    if like is not None and a.ndim == b.ndim == 2 and batch_is_innermost(like):
        product = (b.T @ a.T).T  # the same numbers, laid out column by column
    else:
        product = a @ b
    if bias is not None:
        product += bias
    return product
