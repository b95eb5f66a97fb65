"""Convolution in NumPy, five ways. The images are already padded.

Shapes: x is (N, C, H, W), weight (F, C, kh, kw), and the result (N, F, OH, OW).
"""

import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

from minnn.backends.cpu import conv_fft, conv_implicit
from minnn.backends.interface import Array, Convolution, Shape, Window


def direct(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """The definition: each weight times the pixels that it meets, added up in a fixed order."""
    down, across = window.places(x.shape)
    out = np.zeros((len(x), len(weight), down, across), x.dtype)
    term = np.empty_like(out)
    for channel, ky, kx in np.ndindex(weight.shape[1:]):
        pixels = x[:, None, channel, window.tap(0, ky, down), window.tap(1, kx, across)]
        out += np.multiply(pixels, weight[:, channel, ky, kx, None, None], out=term)
    if bias is not None:
        out += bias[:, None, None]
    return out


def gemm(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """im2col: copy each window into a column of a patch matrix, then take one matrix product."""
    (sy, sx), (dy, dx), (sample, channel, down, across) = window.stride, window.dilation, x.strides
    windows = as_strided(  # (C, kh, kw, OH, OW, N), still a view
        x,
        (*weight.shape[1:], *window.places(x.shape), len(x)),
        (channel, down * dy, across * dx, down * sy, across * sx, sample),
    )
    patches = windows.reshape(weight[0].size, -1)  # the copy
    out = weight.reshape(len(weight), -1) @ patches
    if bias is not None:
        out += bias[:, None]
    return out.reshape(len(weight), *window.places(x.shape), len(x)).transpose(3, 0, 1, 2)


def implicit_gemm(
    x: conv_implicit.Unrolled, weight: Array, bias: Array | None, window: Window
) -> Array:
    """No patch matrix: see ``conv_implicit.py``."""
    if _is_finite(x.images):
        return conv_implicit.forward(x, weight, bias, window)
    return gemm(x.images, weight, bias, window)


def implicit_input_gradient(grad: Array, weight: Array, shape: Shape, window: Window) -> Array:
    if _is_finite(grad):
        return conv_implicit.input_gradient(grad, weight, shape, window)
    result, (down, across) = np.zeros(shape, grad.dtype), grad.shape[2:]
    for ky, kx in np.ndindex(window.kernel):
        share = np.tensordot(weight[:, :, ky, kx], grad, (0, 1)).swapaxes(0, 1)
        result[:, :, window.tap(0, ky, down), window.tap(1, kx, across)] += share
    return result


def _is_finite(x: Array) -> bool:
    """The band's zeros also meet pixels outside a window, and 0 * inf would be NaN."""
    flat = x.ravel("K")
    return math.isfinite(flat @ flat)


def _direct_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return x[0] * weight[0] * math.prod(window.places(x))


def _gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return x[0] * math.prod(weight[1:]) * math.prod(window.places(x))


CONVOLUTIONS = {
    "direct": Convolution(direct, _direct_scratch),
    "gemm": Convolution(gemm, _gemm_scratch),
    "implicit_gemm": Convolution(
        implicit_gemm,
        conv_implicit.scratch,
        conv_implicit.unroll,
        conv_implicit.parameter_gradients,
        implicit_input_gradient,
    ),
    "fft": Convolution(conv_fft.fft, conv_fft.fft_scratch),
    "fft_tiling": Convolution(conv_fft.fft_tiling, conv_fft.fft_tiling_scratch),
}


def choose_convolution(direction: str, x: Shape, weight: Shape, window: Window) -> str:
    # A small patch matrix costs less to build than implicit_gemm's Python loop over the rows, and
    # a wide dilation fills implicit_gemm's band with zeros.
    inner = weight[0] * math.prod(window.kernel)  # the input's pass slides over the gradient
    patches = (
        x[0] * x[2] * x[3] * inner if direction == "input" else _gemm_scratch(x, weight, window)
    )
    small = patches < 100_000
    return "gemm" if small or window.dilation[0] > 3 else "implicit_gemm"
