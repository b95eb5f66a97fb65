"""Convolution in NumPy, five ways. Two of them are in ``conv_fft.py``.

Shapes: x is (N, C, H, W) and already padded, weight is (F, C, kh, kw), and the result is
(N, F, OH, OW). A *tap* (u, v) is one position in the kernel.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minnn.backends.cpu import conv_fft
from minnn.backends.cpu.basics import quietly
from minnn.backends.interface import Array, Convolution, Shape, Window

PAD_COPIES = True


def pad(x: Array, shape: Shape, inside: tuple[Any, ...]) -> Array:
    """The batch is the innermost axis in memory. One pixel of all the images is then one run of
    memory, which NumPy copies far faster than the three or five pixels of a kernel's row."""
    padded = np.zeros((*shape[1:], shape[0]), x.dtype).transpose(3, 0, 1, 2)
    padded[inside] = x
    return padded


@quietly
def direct(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """The definition: each weight times the pixels that it meets, all added up."""
    y = np.zeros((len(x), len(weight), *window.places(x.shape)), x.dtype)
    for c, u, v in np.ndindex(weight.shape[1:]):
        y += weight[:, c, u, v, None, None] * x[:, None, c][window.pixels(u, v, x.shape)]
    return conv_fft.add_bias(y, bias)


@quietly
def gemm(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """im2col: copy each window into a column of a matrix, and multiply the filters by that."""
    y = weight.reshape(len(weight), -1) @ im2col(x, window)
    y = y.reshape(len(weight), *window.places(x.shape), len(x)).transpose(3, 0, 1, 2)
    return conv_fft.add_bias(y, bias)


@quietly
def gemm_weight_gradient(x: Array, grad: Array, window: Window) -> Array:
    """The gradient of a matrix product: if y = W @ X, then that of W is grad @ X.T."""
    rows = grad.transpose(1, 2, 3, 0).reshape(grad.shape[1], -1)
    return (rows @ im2col(x, window).T).reshape(len(rows), x.shape[1], *window.kernel)


def im2col(x: Array, window: Window) -> Array:
    """A matrix with a row for each (c, u, v), and a column for each window of each image."""
    (sy, sx), (dy, dx) = window.stride, window.dilation
    windows = sliding_window_view(x, (window.span(0), window.span(1)), axis=(2, 3))
    windows = windows[:, :, ::sy, ::sx, ::dy, ::dx]  # (N, C, OH, OW, kh, kw), and still a view
    return windows.transpose(1, 4, 5, 2, 3, 0).reshape(x.shape[1] * math.prod(window.kernel), -1)


@quietly
def implicit_gemm(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """The same product without its large matrix: one small product for each tap, added up."""
    down, across = window.places(x.shape)
    y = np.zeros((down, len(weight), across * len(x)), x.dtype)
    for u, v in np.ndindex(window.kernel):
        pixels = x[window.pixels(u, v, x.shape)].transpose(2, 1, 3, 0)  # (OH, C, OW, N)
        y += weight[:, :, u, v].copy() @ pixels.reshape(down, x.shape[1], -1)
    y = y.reshape(down, len(weight), across, len(x)).transpose(3, 1, 0, 2)
    return conv_fft.add_bias(y, bias)


def _direct_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return x[0] * weight[0] * math.prod(window.places(x))


def _gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return x[0] * math.prod(weight[1:]) * math.prod(window.places(x))


def _implicit_gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    copied = x[1] if window.stride[1] > 1 else 0  # the pixels of one tap
    return x[0] * (weight[0] + copied) * math.prod(window.places(x))


CONVOLUTIONS = {
    "direct": Convolution(direct, _direct_scratch),
    "gemm": Convolution(gemm, _gemm_scratch, gemm_weight_gradient),
    "implicit_gemm": Convolution(implicit_gemm, _implicit_gemm_scratch, gemm_weight_gradient),
    "fft": Convolution(conv_fft.fft, conv_fft.fft_scratch),
    "fft_tiling": Convolution(conv_fft.fft_tiling, conv_fft.fft_tiling_scratch),
}


def choose_convolution(direction: str, x: Shape, weight: Shape, window: Window) -> str:
    # The input's gradient slides over the many channels of the result, and im2col would be huge.
    return "implicit_gemm" if direction == "input" else "gemm"
