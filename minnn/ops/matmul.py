"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.errors import ShapeError
from minnn.ops import Result, checks, unchanged

#: A user's own product of two matrices, while ``minnn.use_matmul`` is in force.
replacement: ContextVar[Callable[[Array, Array], Array] | None] = ContextVar("matmul", default=None)


def matmul(backend: Backend, a: Array, b: Array) -> Result:
    """y[i, j] = the sum over k of a[i, k] * b[k, j]"""
    if not a.ndim or not b.ndim:
        raise ShapeError(f"matmul: got shapes {a.shape} and {b.shape}; multiply by a number with *")
    # A vector is a single row on the left, and a single column on the right.
    left = a[None] if a.ndim == 1 else a
    right = b[:, None] if b.ndim == 1 else b
    if left.shape[-1] != right.shape[-2]:
        raise ShapeError(
            f"matmul: shapes {a.shape} and {b.shape} do not fit: the first has {left.shape[-1]} "
            f"columns and the second {right.shape[-2]} rows. Transpose one, or use * to multiply "
            "element by element"
        )
    stack = checks.broadcast("matmul", left.shape[:-2], right.shape[:-2])
    y = _product(backend, left, right)
    shape = y.shape

    def for_a(grad: Array) -> Array:
        return _product(backend, grad.reshape(shape), right.swapaxes(-1, -2), like=left)

    def for_b(grad: Array) -> Array:
        result = _product(backend, left.swapaxes(-1, -2), grad.reshape(shape), like=right)
        return result[..., 0] if b.ndim == 1 else result

    columns = b.shape[-1:] if b.ndim > 1 else ()
    return y.reshape(stack + a.shape[-2:-1] + columns), (for_a, for_b)


def linear(backend: Backend, x: Array, weight: Array, bias: Array | None = None) -> Result:
    """y = x @ weight.T + bias"""
    outputs, inputs = weight.shape
    if x.shape[-1:] != (inputs,):
        flat = x.ndim > 2 and math.prod(x.shape[1:]) == inputs
        fix = "put nn.Flatten() before it" if flat else "match its in_features to the last axis"
        if x.ndim > 2 and not flat:
            fix += f", or use nn.Flatten() and in_features={math.prod(x.shape[1:])}"
        raise ShapeError(f"Linear({inputs}, {outputs}): got an input of shape {x.shape}; {fix}")
    if x.ndim != 2:
        rows = math.prod(x.shape[:-1])
        y, (for_x, for_weight, _) = linear(backend, x.reshape((rows, inputs)), weight, bias)
        assert for_x is not None
        assert for_weight is not None
        return y.reshape((*x.shape[:-1], outputs)), (
            lambda grad: for_x(grad.reshape((rows, outputs))).reshape(x.shape),
            lambda grad: for_weight(grad.reshape((rows, outputs))),
            unchanged,
        )
    # A Linear's weight lies column by column. With its output laid out alike, the batch is
    # innermost, which makes both this product and a softmax over few classes faster on the CPU.
    return _product(backend, x, weight.T, bias, like=weight), (
        lambda grad: _product(backend, grad, weight, like=x),
        lambda grad: _product(backend, grad.T, x, like=weight),
        lambda grad: backend.reduce(np.add, grad, (0,)).reshape(outputs),
    )


def _product(
    backend: Backend, a: Array, b: Array, bias: Array | None = None, like: Array | None = None
) -> Array:
    own = replacement.get()
    if own is None or a.ndim != 2 or b.ndim != 2 or not a.size or not b.size:
        return backend.matmul(a, b, bias, like)
    return own(a, b) if bias is None else backend.map(np.add, own(a, b), bias)
