"""Batch normalisation."""

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.ops import Result, once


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
