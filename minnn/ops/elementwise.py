"""Ops that work element by element. Each returns its result, and a gradient function per input.

``backend.map(formula, *arrays)`` is ``formula(*arrays)``. The formula is plain NumPy: "cpu" calls
it, and the other devices turn it into a kernel. Here ``g`` is the gradient of the result ``y``.
"""

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.ops import Result, checks, unchanged


def add(backend: Backend, a: Array, b: Array) -> Result:
    """y = a + b"""
    return backend.map(np.add, a, b), (unchanged, unchanged)


def subtract(backend: Backend, a: Array, b: Array) -> Result:
    """y = a - b"""
    return backend.map(np.subtract, a, b), (unchanged, lambda grad: backend.map(np.negative, grad))


def hadamard(backend: Backend, a: Array, b: Array) -> Result:
    """y = a * b"""
    return backend.map(np.multiply, a, b), (
        lambda grad: backend.map(np.multiply, grad, b),
        lambda grad: backend.map(np.multiply, grad, a),
    )


def divide(backend: Backend, a: Array, b: Array) -> Result:
    """y = a / b"""
    y = backend.map(np.divide, a, b)
    return y, (
        lambda grad: backend.map(np.divide, grad, b),
        lambda grad: backend.map(lambda g, y, b: -g * y / b, grad, y, b),
    )


def negative(backend: Backend, x: Array) -> Result:
    """y = -x"""
    return backend.map(np.negative, x), [lambda grad: backend.map(np.negative, grad)]


def log(backend: Backend, x: Array) -> Result:
    """y = ln x"""
    return backend.map(np.log, x), [lambda grad: backend.map(np.divide, grad, x)]


def relu(backend: Backend, x: Array) -> Result:
    """y = max(x, 0)"""
    y = backend.map(lambda x: np.maximum(x, 0), x)
    return y, [lambda grad: backend.map(lambda g, y: np.where(y <= 0, 0, g), grad, y)]


def sigmoid(backend: Backend, x: Array) -> Result:
    """y = 1 / (1 + exp(-x))"""
    y = backend.map(lambda x: 1 / (1 + np.exp(-x)), x)
    return y, [lambda grad: backend.map(lambda g, y: g * y * (1 - y), grad, y)]


def tanh(backend: Backend, x: Array) -> Result:
    """y = tanh x"""
    y = backend.map(np.tanh, x)
    return y, [lambda grad: backend.map(lambda g, y: g * (1 - y * y), grad, y)]


def exp(backend: Backend, x: Array) -> Result:
    """y = exp x"""
    y = backend.map(np.exp, x)
    return y, [lambda grad: backend.map(np.multiply, grad, y)]


def abs(backend: Backend, x: Array) -> Result:
    """y = |x|"""
    return backend.map(np.abs, x), [lambda grad: backend.map(lambda g, x: g * np.sign(x), grad, x)]


def sign(backend: Backend, x: Array) -> Result:
    """y = -1, 0 or 1, as x is negative, zero or positive"""
    return backend.map(np.sign, x), [lambda grad: backend.full_like(grad, 0)]


def sqrt(backend: Backend, x: Array) -> Result:
    """y = the square root of x"""
    y = backend.map(np.sqrt, x)
    return y, [lambda grad: backend.map(lambda g, y: g / (2 * y), grad, y)]


def square(backend: Backend, x: Array) -> Result:
    """y = x * x"""
    return backend.map(np.square, x), [lambda grad: backend.map(lambda g, x: g * 2 * x, grad, x)]


def power(backend: Backend, a: Array, b: Array) -> Result:
    """y = a ** b"""
    y = backend.map(np.power, a, b)

    # At a = 0 both derivatives would be 0 * inf in cases where y does not change at all.
    def for_a(g: Array, a: Array, b: Array) -> Array:
        return np.where(b == 0, 0, g * b * a ** (b - 1))

    def for_b(g: Array, a: Array, b: Array, y: Array) -> Array:
        return np.where((a == 0) & (b >= 0), 0, g * y * np.log(a))

    return y, (
        lambda grad: backend.map(for_a, grad, a, b),
        lambda grad: backend.map(for_b, grad, a, b, y),
    )


def maximum(backend: Backend, a: Array, b: Array) -> Result:
    """y = the larger of a and b"""
    return backend.map(np.maximum, a, b), (
        lambda grad: backend.map(_if_larger, grad, a, b),
        lambda grad: backend.map(_if_larger, grad, b, a),
    )


def minimum(backend: Backend, a: Array, b: Array) -> Result:
    """y = the smaller of a and b"""
    return backend.map(np.minimum, a, b), (
        lambda grad: backend.map(_if_larger, grad, b, a),
        lambda grad: backend.map(_if_larger, grad, a, b),
    )


def _if_larger(g: Array, a: Array, b: Array) -> Array:
    """All of the gradient where a > b, and half of it in a tie."""
    return np.where(a < b, 0, np.where(a == b, g / 2, g))


def where(backend: Backend, condition: Array, a: Array, b: Array) -> Result:
    """y = a where the condition holds, and b elsewhere"""
    checks.broadcast("where", condition.shape, a.shape, b.shape)
    return backend.map(lambda c, a, b: np.where(c, a, b), condition, a, b), (
        unchanged,  # never called: a boolean needs no gradient
        lambda grad: backend.map(lambda g, c: np.where(c, g, 0), grad, condition),
        lambda grad: backend.map(lambda g, c: np.where(c, 0, g), grad, condition),
    )


def compare(backend: Backend, a: Array, b: Array, *, test: np.ufunc) -> Result:
    """y = whether a < b, a <= b, a == b, a != b, a >= b or a > b"""
    return backend.map(test, a, b), ()


def logical(backend: Backend, *masks: Array, test: np.ufunc) -> Result:
    """y = a & b, a | b or ~a"""
    if any(mask.dtype != bool for mask in masks):
        raise TypeError("&, | and ~ combine comparisons, each in brackets: (x > 0) & (x < 1)")
    checks.broadcast("logical", *[mask.shape for mask in masks])
    return backend.map(test, *masks), ()
