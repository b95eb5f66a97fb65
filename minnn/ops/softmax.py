"""Softmax and its logarithm."""

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.ops import Result, checks


def softmax(backend: Backend, x: Array, *, axis: int, beta: float) -> Result:
    """y = exp(beta * x) / the sum of exp(beta * x) along the axis"""
    axis = checks.axis("softmax", axis, x.shape)
    y = backend.softmax(x, axis, beta, log=False) if x.size else x

    def for_x(grad: Array) -> Array:
        expected = backend.reduce(np.add, backend.map(np.multiply, grad, y), (axis,))
        scale = y.dtype.type(beta)
        return backend.map(lambda g, e, y, beta: (g - e) * y * beta, grad, expected, y, scale)

    return y, [for_x]


def log_softmax(backend: Backend, x: Array, *, axis: int) -> Result:
    """y = x - ln(the sum of exp(x) along the axis)"""
    axis = checks.axis("log_softmax", axis, x.shape)
    y = backend.softmax(x, axis, 1.0, log=True) if x.size else x

    def for_x(grad: Array) -> Array:
        total = backend.reduce(np.add, grad, (axis,))
        return backend.map(lambda g, y, total: g - np.exp(y) * total, grad, y, total)

    return y, [for_x]
