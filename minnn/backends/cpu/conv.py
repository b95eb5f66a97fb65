"""Convolution in NumPy, five ways. The images are already padded.

Shapes: x is (N, C, H, W), weight (F, C, kh, kw), and the result (N, F, OH, OW).
"""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from minnn.backends.cpu import conv_fft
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
    (sy, sx), (dy, dx) = window.stride, window.dilation
    windows = sliding_window_view(x, (window.span(0), window.span(1)), axis=(2, 3))
    windows = windows[:, :, ::sy, ::sx, ::dy, ::dx]  # (N, C, OH, OW, kh, kw), still a view
    patches = windows.transpose(1, 4, 5, 2, 3, 0).reshape(weight[0].size, -1)  # the copy
    out = weight.reshape(len(weight), -1) @ patches
    if bias is not None:
        out += bias[:, None]
    return out.reshape(len(weight), *window.places(x.shape), len(x)).transpose(3, 0, 1, 2)


def implicit_gemm(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """No patch matrix: kh neighbouring strips already are the patches of one output row."""
    down, across = window.places(x.shape)
    strips, filters = _strips(x, window), _filter_matrix(weight)
    out = np.empty((down, len(weight), across * len(x)), x.dtype)
    for row in range(down):
        np.matmul(filters, strips[_under(row, window)].reshape(filters.shape[1], -1), out=out[row])
        if bias is not None:
            out[row] += bias[:, None]
    return _as_images(out, len(x))


def implicit_gemm_weight_gradient(grad: Array, x: Array, window: Window) -> Array:
    """Each output row's gradient times its patches, added up over the rows."""
    strips, rows = _strips(x, window), _as_rows(grad)
    total = np.zeros((math.prod(window.kernel) * x.shape[1], grad.shape[1]), x.dtype)
    for row, grad_row in enumerate(rows):
        total += strips[_under(row, window)].reshape(len(total), -1) @ grad_row.T
    return total.reshape(*window.kernel, x.shape[1], -1).transpose(3, 2, 0, 1)


def implicit_gemm_input_gradient(grad: Array, weight: Array, shape: Shape, window: Window) -> Array:
    """The forward pass in reverse: from output rows to strips, and from strips to pixels."""
    batch, channels, height, width = shape
    (kh, kw), across = window.kernel, grad.shape[3]
    filters = _filter_matrix(weight)
    strips = np.zeros((height, kw, channels, across, batch), grad.dtype)
    for row, grad_row in enumerate(_as_rows(grad)):
        strips[_under(row, window)] += (filters.T @ grad_row).reshape(kh, *strips.shape[1:])
    pixels = np.zeros((height, channels, width, batch), grad.dtype)
    for kx in range(kw):
        pixels[:, :, window.tap(1, kx, across)] += strips[:, kx]
    return _as_images(pixels, batch)


def _as_rows(images: Array) -> Array:
    """(N, C, H, W) as H matrices of (C, W * N).

    With the batch innermost in memory, every copy and every pooling slice moves long runs.
    ``implicit_gemm`` leaves its results that way, so only a network's input is really moved.
    """
    _, channels, height, _ = images.shape
    return np.ascontiguousarray(images.transpose(2, 1, 3, 0)).reshape(height, channels, -1)


def _as_images(rows: Array, batch: int) -> Array:
    return rows.reshape(*rows.shape[:2], -1, batch).transpose(3, 1, 0, 2)


def _strips(x: Array, window: Window) -> Array:
    """For each image row, what each kernel column meets in it: kw copies of x, not kh * kw."""
    batch, channels, height, width = x.shape
    across = window.places(x.shape)[1]
    pixels = _as_rows(x).reshape(height, channels, width, batch)
    strips = np.empty((height, window.kernel[1], channels, across, batch), x.dtype)
    for kx in range(window.kernel[1]):
        strips[:, kx] = pixels[:, :, window.tap(1, kx, across)]
    return strips


def _under(row: int, window: Window) -> slice:
    """The image rows under the windows of one output row."""
    top = row * window.stride[0]
    return slice(top, top + window.span(0), window.dilation[0])


def _filter_matrix(weight: Array) -> Array:
    return weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)


def _direct_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return x[0] * weight[0] * math.prod(window.places(x))


def _gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return x[0] * math.prod(weight[1:]) * math.prod(window.places(x))


def _implicit_gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    strip = x[0] * x[1] * window.kernel[1] * window.places(x)[1]
    gathered = window.kernel[0] if window.dilation[0] > 1 else 0  # dilated rows are not neighbours
    # While the strips are built x may be held in another order too, but the result not yet.
    building = math.prod(x) - _direct_scratch(x, weight, window)
    return strip * x[2] + max(building, strip * gathered + math.prod(weight))


CONVOLUTIONS = {
    "direct": Convolution(direct, _direct_scratch),
    "gemm": Convolution(gemm, _gemm_scratch),
    "implicit_gemm": Convolution(
        implicit_gemm,
        _implicit_gemm_scratch,
        implicit_gemm_input_gradient,
        implicit_gemm_weight_gradient,
    ),
    "fft": Convolution(conv_fft.fft, conv_fft.fft_scratch),
    "fft_tiling": Convolution(conv_fft.fft_tiling, conv_fft.fft_tiling_scratch),
}


def choose_convolution(direction: str, x: Shape, weight: Shape, window: Window) -> str:
    # A small patch matrix costs less to build than implicit_gemm's Python loop over the rows.
    small = _gemm_scratch(x, weight, window) < 50_000
    return "gemm" if small and direction != "input" else "implicit_gemm"
