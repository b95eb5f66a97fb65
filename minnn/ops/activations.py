"""Relatives of ``relu`` that keep a slope below zero. They are written as in ``elementwise.py``."""

import math

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.backends.runtime.trace import erf
from minnn.ops import Result


def leaky_relu(backend: Backend, x: Array, *, slope: float) -> Result:
    """y = x above zero, and slope * x elsewhere"""

    def scaled(values: Array) -> Array:
        return backend.map(
            lambda v, x, s: np.where(x > 0, v, v * s), values, x, x.dtype.type(slope)
        )

    return scaled(x), [scaled]


def gelu(backend: Backend, x: Array) -> Result:
    """y = x * P(z < x), for z drawn from the standard normal distribution"""
    below = backend.map(lambda x: 0.5 + 0.5 * erf(x * math.sqrt(0.5)), x)

    def for_x(g: Array, x: Array, below: Array) -> Array:
        density = np.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5  # the derivative of P(z < x)
        return g * (below + x * density)

    return backend.map(np.multiply, x, below), [lambda grad: backend.map(for_x, grad, x, below)]
