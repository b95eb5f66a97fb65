"""Matrix products.

If y = a @ b, then the gradient of a is grad @ b.T, and that of b is a.T @ grad.
"""

import math

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.errors import ShapeError
from minnn.ops import Result, checks


def matmul(backend: Backend, a: Array, b: Array) -> Result:
    """y = a @ b, which is y[i, j] = the sum over k of a[i, k] * b[k, j]"""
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
        return backend.matmul(grad.reshape(shape), right.swapaxes(-1, -2))

    def for_b(grad: Array) -> Array:
        result = backend.matmul(left.swapaxes(-1, -2), grad.reshape(shape))
        return result[..., 0] if b.ndim == 1 else result

    columns = b.shape[-1:] if b.ndim > 1 else ()
    return y.reshape(stack + a.shape[-2:-1] + columns), (for_a, for_b)


def linear(backend: Backend, x: Array, weight: Array, bias: Array | None = None) -> Result:
    """y = x @ weight.T + bias"""
    outputs, inputs = weight.shape
    if x.shape[-1:] != (inputs,):
        raise ShapeError(f"Linear({inputs}, {outputs}): {_misfit(x.shape, inputs)}")
    rows = math.prod(x.shape[:-1])  # all the axes but the last count as rows
    matrix = x.reshape((rows, inputs))
    y = backend.matmul(matrix, weight.T, bias)
    return y.reshape((*x.shape[:-1], outputs)), (
        lambda grad: backend.matmul(grad.reshape((rows, outputs)), weight).reshape(x.shape),
        lambda grad: backend.matmul(grad.reshape((rows, outputs)).T, matrix),
        lambda grad: backend.reduce(np.add, grad.reshape((rows, outputs)), (0,)).reshape(outputs),
    )


def _misfit(shape: tuple[int, ...], inputs: int) -> str:
    fix = "match its in_features to the last axis"
    if len(shape) > 2 and math.prod(shape[1:]) == inputs:
        fix = "put nn.Flatten() before it"
    elif len(shape) > 2:
        fix += f", or use nn.Flatten() and in_features={math.prod(shape[1:])}"
    return f"got an input of shape {shape}; {fix}"
