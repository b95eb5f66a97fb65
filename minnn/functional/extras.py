"""Functions that PyTorch's lessons use and minnn's own do not. Each is made from other ops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minnn.functional.algebra import norm
from minnn.functional.creation import ones
from minnn.functional.custom import elementwise
from minnn.functional.elementwise import exp, log, maximum, minimum, sigmoid, sign, where
from minnn.functional.losses import paired
from minnn.functional.network import dropout
from minnn.functional.weighting import reduced
from minnn.ops import windows
from minnn.tensor import Operand, Tensor, as_tensor, carries_gradient, promote

sin = elementwise(np.sin, lambda x, y: np.cos(x))
cos = elementwise(np.cos, lambda x, y: -np.sin(x))
log1p = elementwise(np.log1p, lambda x, y: 1 / (1 + x))
log2 = elementwise(lambda x: np.log(x) / math.log(2), lambda x, y: 1 / (x * math.log(2)))
log10 = elementwise(lambda x: np.log(x) / math.log(10), lambda x, y: 1 / (x * math.log(10)))
_softplus = elementwise(lambda x: np.logaddexp(x, 0), lambda x, y: 1 / (1 + np.exp(-x)))


def softplus(x: Tensor) -> Tensor:
    return _softplus(x)


def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return where(x > 0, x, alpha * (exp(where(x > 0, 0, x)) - 1))


def normalize(x: Tensor, p: int = 2, axis: int = 1, eps: float = 1e-12) -> Tensor:
    return x / maximum(norm(x, p, axis, keepdims=True), eps)


def logsumexp(x: Tensor, axis: Any, keepdims: bool = False) -> Tensor:
    """``log(sum(exp(x)))``. Subtracting the largest value first keeps ``exp`` from overflowing."""
    largest = x.detach().max(axis=axis, keepdims=True)
    largest = where(abs(largest) == math.inf, 0, largest)
    total = exp(x - largest).sum(axis, keepdims)
    return log(total) + largest.reshape(total.shape)


def dropout2d(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Dropout of whole channels."""
    channels = ones(x.shape[:2] + (1,) * (x.ndim - 2), dtype=x.dtype, device=x.device)
    return x * dropout(channels, p, training)


def interpolate(
    x: Tensor, size: Any = None, scale_factor: int | None = None, mode: str = "nearest"
) -> Tensor:
    """Resize images: each new pixel copies the old one that its top left corner lies in."""
    if x.ndim != 4 or mode != "nearest" or (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give (N, C, H, W), size or scale_factor, and mode='nearest'")
    if scale_factor is not None:
        size = np.multiply(x.shape[2:], windows.pair("interpolate", "the scale", scale_factor, 1))
    height, width = windows.pair("interpolate", "size", size, 1)
    rows, columns = np.arange(height) * x.shape[2] // height, np.arange(width) * x.shape[3] // width
    return x[:, :, rows[:, None], columns]


def l1_loss(prediction: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    got, wanted = paired("l1_loss", prediction, target)
    return reduced(abs(got - wanted), reduction)


def smooth_l1_loss(
    prediction: Operand, target: Operand, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """A parabola for errors below ``beta``, which goes on as a line of slope 1."""
    error = l1_loss(prediction, target, reduction="none")
    near = minimum(error, beta)
    return reduced(error - near + near * near / (2 * beta or math.inf), reduction)


def on_host(function: np.ufunc) -> Callable[..., Tensor]:
    """An op that no kernel can do, for rounding and its like. Its slope is 0 between the jumps."""

    def run(*operands: Operand) -> Tensor:
        first, *others = promote(as_tensor(operands[0]), *operands[1:])
        if others and carries_gradient(operands):
            raise TypeError("% and // pass no gradient back: write x.detach() % 2")
        arrays = [x._read() if isinstance(x, Tensor) else x for x in (first, *others)]
        with np.errstate(divide="raise", invalid="ignore"):
            result = Tensor(function(*arrays), first.dtype, first.device)
        return result + 0 * sign(first) if carries_gradient(first) else result

    return run
