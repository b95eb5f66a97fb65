"""Matrix products."""

import math

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.errors import ShapeError
from minnn.ops import Result, checks, unchanged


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
    y = backend.matmul(left, right)
    shape = y.shape

    def for_a(grad: Array) -> Array:
        return backend.matmul(grad.reshape(shape), right.swapaxes(-1, -2), like=left)

    def for_b(grad: Array) -> Array:
        result = backend.matmul(left.swapaxes(-1, -2), grad.reshape(shape), like=right)
        return result[..., 0] if b.ndim == 1 else result

    columns = b.shape[-1:] if b.ndim > 1 else ()
    return y.reshape(stack + a.shape[-2:-1] + columns), (for_a, for_b)


def linear(backend: Backend, x: Array, weight: Array, bias: Array | None = None) -> Result:
    """y = x @ weight.T + bias"""
    if x.ndim != 2 or x.shape[1] != weight.shape[1]:
        return _linear_of_any_shape(backend, x, weight, bias)
    # A Linear's weight lies column by column. With its output laid out alike, the batch is
    # innermost, which makes both this product and a softmax over few classes faster on the CPU.
    return backend.matmul(x, weight.T, bias, weight), (
        lambda grad: backend.matmul(grad, weight, like=x),
        lambda grad: backend.matmul(grad.T, x, like=weight),
        lambda grad: backend.reduce(np.add, grad, (0,))[0],
    )


def _linear_of_any_shape(backend: Backend, x: Array, weight: Array, bias: Array | None) -> Result:
    """All the axes but the last count as rows."""
    outputs, inputs = weight.shape
    if x.shape[-1:] != (inputs,):
        flat = x.ndim > 2 and math.prod(x.shape[1:]) == inputs
        fix = "put nn.Flatten() before it" if flat else "match its in_features to the last axis"
        if x.ndim > 2 and not flat:
            fix += f", or use nn.Flatten() and in_features={math.prod(x.shape[1:])}"
        raise ShapeError(f"Linear({inputs}, {outputs}): got an input of shape {x.shape}; {fix}")
    rows = math.prod(x.shape[:-1])
    y, (for_x, for_weight, _) = linear(backend, x.reshape((rows, inputs)), weight, bias)
    return y.reshape((*x.shape[:-1], outputs)), (
        lambda grad: for_x(grad.reshape((rows, outputs))).reshape(x.shape),
        lambda grad: for_weight(grad.reshape((rows, outputs))),
        unchanged,
    )
