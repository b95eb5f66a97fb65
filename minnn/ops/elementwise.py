"""Ops that work element by element.

Each lambda that ``backend.map`` gets is plain NumPy: the CPU calls it, and the GPU traces it into
one kernel. In them ``g`` is the gradient of the result ``y``.
"""

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.backends.select import masked
from minnn.ops import Result, checks, unchanged

# NumPy would turn a Python number into an array again at every call.
ZERO, INFINITY = np.array(0, np.float32), np.array(np.inf, np.float32)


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
    if x.dtype.kind != "f":
        return backend.map(lambda x: np.maximum(x, 0), x), ()
    y = backend.map(lambda x: x.clip(ZERO, INFINITY), x)  # three times as fast as np.maximum
    return y, [lambda grad: backend.map(lambda g, y: masked(g, y != ZERO), grad, y)]


def sigmoid(backend: Backend, x: Array) -> Result:
    """y = 1 / (1 + exp(-x))"""
    y = backend.map(lambda x: 1 / (1 + np.exp(-x)), x)
    return y, [lambda grad: backend.map(lambda g, y: (1 - y) * y * g, grad, y)]


def tanh(backend: Backend, x: Array) -> Result:
    """y = tanh x"""
    y = backend.map(np.tanh, x)
    return y, [lambda grad: backend.map(lambda g, y: (1 - y * y) * g, grad, y)]


def exp(backend: Backend, x: Array) -> Result:
    """y = exp x"""
    y = backend.map(np.exp, x)
    return y, [lambda grad: backend.map(np.multiply, grad, y)]


def abs(backend: Backend, x: Array) -> Result:
    """y = |x|"""
    return backend.map(np.abs, x), [lambda grad: backend.map(lambda g, x: np.sign(x) * g, grad, x)]


def sign(backend: Backend, x: Array) -> Result:
    """y = -1, 0 or 1, as x is negative, zero or positive"""
    return backend.map(np.sign, x), [lambda grad: backend.full_like(grad, 0)]


def sqrt(backend: Backend, x: Array) -> Result:
    """y = the square root of x"""
    y = backend.map(np.sqrt, x)
    return y, [lambda grad: backend.map(lambda g, y: g / y * 0.5, grad, y)]


def square(backend: Backend, x: Array) -> Result:
    """y = x * x"""
    return backend.map(np.square, x), [lambda grad: backend.map(lambda g, x: g * x * 2, grad, x)]


def power(backend: Backend, a: Array, b: Array) -> Result:
    """y = a ** b"""
    if isinstance(b, np.generic) and b in (2, 3, 4):  # a few products cost a twentieth of pow
        lower = a
        for _ in range(int(b) - 2):
            lower = backend.map(np.multiply, lower, a)
        return backend.map(np.multiply, lower, a), [
            lambda grad: backend.map(lambda g, lower, b: g * lower * b, grad, lower, b)
        ]
    y = backend.map(np.power, a, b)
    # At a = 0 both derivatives would be 0 * inf where y does not change at all.
    return y, (
        lambda grad: backend.map(lambda g, a, b: masked(g * b * a ** (b - 1), b != 0), grad, a, b),
        lambda grad: backend.map(
            lambda g, a, b, y: masked(g * y * np.log(a), (a != 0) | (b < 0)), grad, a, b, y
        ),
    )


def maximum(backend: Backend, a: Array, b: Array) -> Result:
    """y = the larger of a and b"""
    return backend.map(np.maximum, a, b), (
        lambda grad: backend.map(_share_if_not_less, grad, a, b),
        lambda grad: backend.map(_share_if_not_less, grad, b, a),
    )


def minimum(backend: Backend, a: Array, b: Array) -> Result:
    """y = the smaller of a and b"""
    return backend.map(np.minimum, a, b), (
        lambda grad: backend.map(_share_if_not_less, grad, b, a),
        lambda grad: backend.map(_share_if_not_less, grad, a, b),
    )


def _share_if_not_less(g: Array, a: Array, b: Array) -> Array:
    """All of the gradient where a > b, and half of it in a tie."""
    return masked(g, ~(a < b)) / (1 + (a == b).astype(g.dtype))


def where(backend: Backend, condition: Array, a: Array, b: Array) -> Result:
    """y = a where the condition holds, and b elsewhere"""
    checks.broadcast("where", condition.shape, a.shape, b.shape)
    return backend.map(lambda c, a, b: np.where(c, a, b), condition, a, b), (
        unchanged,  # never called: a boolean needs no gradient
        lambda grad: backend.map(lambda g, c: masked(g, c), grad, condition),
        lambda grad: backend.map(lambda g, c: masked(g, ~c), grad, condition),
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
