"""Batch normalisation and layer normalisation."""

import math

import numpy as np

from minnn.backends.interface import Array, Backend, Shape
from minnn.ops import Result, once, unchanged


def batch_norm(
    backend: Backend,
    x: Array,
    weight: Array,
    bias: Array,
    *,
    eps: float,
    statistics: list[Array],
) -> Result:
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, over all axes but the channels'

    The batch's mean and variance are appended to ``statistics``, for the layer's running averages.
    """
    axes = (0, *range(2, x.ndim))
    real = x.dtype.type
    count = real(x.size // x.shape[1])

    def total(values: Array) -> Array:
        return backend.reduce(np.add, values, axes)

    mean = backend.map(np.divide, total(x), count)
    # Centre first: mean(x * x) - mean * mean would cancel every digit of values far from 0.
    centred = backend.map(np.subtract, x, mean)
    variance = backend.map(np.divide, total(backend.map(np.square, centred)), count)
    spread = backend.map(lambda variance, eps: np.sqrt(variance + eps), variance, real(eps))
    scale = backend.map(np.divide, weight.reshape(mean.shape), spread)
    y = backend.map(
        lambda centred, scale, bias: centred * scale + bias,
        centred,
        scale,
        bias.reshape(mean.shape),
    )
    statistics += [mean.reshape(-1), variance.reshape(-1)]

    @once
    def sums(grad: Array) -> tuple[Array, Array]:
        along_input = total(backend.map(np.multiply, grad, centred))
        return backend.map(np.divide, along_input, spread), total(grad)

    def for_x(grad: Array) -> Array:
        return backend.map(_input_gradient, grad, centred, *sums(grad), spread, scale, count)

    return y, (
        for_x,
        lambda grad: sums(grad)[0].reshape(-1),
        lambda grad: sums(grad)[1].reshape(-1),
    )


def _input_gradient(
    g: Array, centred: Array, for_weight: Array, for_bias: Array,
    spread: Array, scale: Array, count: Array,
) -> Array:  # fmt: skip
    """Moving one input also moves the variance and the mean, which takes two parts away from g."""
    return (g - for_bias / count - centred * (for_weight / spread / count)) * scale


def layer_norm(
    backend: Backend, x: Array, weight: Array, bias: Array, *, axes: Shape, eps: float
) -> Result:
    """y = (x - mean) / sqrt(variance + eps) * weight + bias, over the axes of each position"""
    real = x.dtype.type
    count = real(math.prod(x.shape[axis] for axis in axes))

    def mean(values: Array) -> Array:
        return backend.map(np.divide, backend.reduce(np.add, values, axes), count)

    centre = mean(x)
    variance = mean(backend.map(lambda x, centre: np.square(x - centre), x, centre))
    scale = backend.map(lambda variance, eps: 1 / np.sqrt(variance + eps), variance, real(eps))
    normal = backend.map(lambda x, centre, scale: (x - centre) * scale, x, centre, scale)

    def for_x(grad: Array) -> Array:
        g = backend.map(np.multiply, grad, weight)  # the gradient of `normal`
        return backend.map(
            lambda g, normal, shift, stretch, scale: (g - shift - normal * stretch) * scale,
            g, normal, mean(g), mean(backend.map(np.multiply, g, normal)), scale,
        )  # fmt: skip

    y = backend.map(lambda normal, weight, bias: normal * weight + bias, normal, weight, bias)
    return y, (for_x, lambda grad: backend.map(np.multiply, grad, normal), unchanged)
