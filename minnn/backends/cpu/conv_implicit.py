"""Convolution as matrix products without a patch matrix: the fast way, in NumPy.

Two ideas make it so. Images lie in memory as (H, C, W, N), with the batch innermost, so every copy
moves long runs. And only the kernel's *width* is unrolled: strip y holds what each kernel column
meets in image row y. Then kh neighbouring strips already are the patches of one output row::

    out[0]     W0 W1 W2  .  .       strips[0]
    out[1]  =   . W0 W1 W2  .   @   strips[1]      Wy is kernel row y, as an (F, kw * C) matrix
    out[2]      .  . W0 W1 W2          ...

Each pass multiplies by small blocks of that *band*, and so skips most of its zeros. Every strip
ends with a row of ones, which makes the bias one more weight.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from minnn.backends.interface import Array, Pair, Shape, Window


class Unrolled(NamedTuple):
    """The padded images, and their strips: kw copies, where a patch matrix would hold kh * kw."""

    images: Array  # (N, C, H, W)
    strips: Array  # (H, kw * C + 1, OW * N)


def unroll(x: Array, padding: Pair, window: Window) -> Unrolled:
    (batch, channels, height, width), (py, px) = x.shape, padding
    pixels = x.transpose(2, 1, 3, 0)
    if py or px or not pixels.flags.c_contiguous:  # results are, so only a network's input moves
        pixels = np.zeros((height + 2 * py, channels, width + 2 * px, batch), x.dtype)
        pixels[py : py + height, :, px : px + width] = x.transpose(2, 1, 3, 0)
    images = _as_images(pixels, batch)
    kw, across = window.kernel[1], window.places(images.shape)[1]
    strips = np.empty((len(pixels), kw * channels + 1, across, batch), x.dtype)
    for kx in range(kw):
        strips[:, kx * channels : (kx + 1) * channels] = pixels[:, :, window.tap(1, kx, across)]
    strips[:, -1] = 1
    return Unrolled(images, strips.reshape(*strips.shape[:2], -1))


def forward(x: Unrolled, weight: Array, bias: Array | None, window: Window) -> Array:
    """A few output rows at a time: a block of the band times the strips under those rows."""
    filters, down = len(weight), window.places(x.images.shape)[0]
    together = _together(filters, window)
    band = _band(weight, bias, window, together)
    out = np.empty((down, filters, x.strips.shape[2]), weight.dtype)
    for row in range(0, down, together):
        rows = out[row : row + together]
        under = x.strips[_under(row, len(rows), window)]
        np.matmul(_block(band, len(rows), 0, len(under)), _flat(under), out=_flat(rows))
    return _as_images(out, len(x.images))


def parameter_gradients(grad: Array, x: Unrolled, window: Window) -> tuple[Array, Array]:
    """The band's gradient, block by block. Each weight then adds up its places in the band."""
    filters, grads, depth = grad.shape[1], _as_rows(grad), x.strips.shape[1]
    together = _together(filters, window)
    band = np.zeros((_under(0, together, window).stop * depth, together * filters), grad.dtype)
    for row in range(0, len(grads), together):
        rows = grads[row : row + together]
        product = _flat(x.strips[_under(row, len(rows), window)]) @ _flat(rows).T
        band[: len(product), : product.shape[1]] += product
    places = band.reshape(-1, depth, together, filters)
    total: Array = sum(places[_taps(row, window), :, row] for row in range(together))
    return total[:, :-1].reshape(*window.kernel, -1, filters).transpose(3, 2, 0, 1), total[0, -1]


def input_gradient(grad: Array, weight: Array, shape: Shape, window: Window) -> Array:
    """The band, transposed, leads from output rows to strips; and the strips lead to pixels."""
    (batch, channels, height, width), (down, across) = shape, grad.shape[2:]
    grads, kw, stride, span = _as_rows(grad), window.kernel[1], window.stride[0], window.span(0)
    together = _together(kw * channels // 2, window)
    band = _band(weight, None, window, (together + span) // stride + 2)[..., :-1].copy()
    strips = np.empty((_under(0, down, window).stop, kw, channels, across, batch), grad.dtype)
    for top in range(0, len(strips), together):
        some = strips[top : top + together]
        first = max(0, min(top, top + stride - span) // stride)  # the rows that use these strips
        rows = grads[first : (top + len(some) - 1) // stride + 1]
        block = _block(band, len(rows), top - first * stride, len(some))
        np.matmul(block.T, _flat(rows), out=some.reshape(-1, across * batch))
    pixels = np.zeros((height, channels, width, batch), grad.dtype)
    for kx in range(kw):
        pixels[: len(strips), :, window.tap(1, kx, across)] += strips[:, kx]
    return _as_images(pixels, batch)


def scratch(x: Shape, weight: Shape, window: Window) -> int:
    depth, together = window.kernel[1] * x[1] + 1, _together(weight[0], window)
    band: int = together * weight[0] * _under(0, together + 1, window).stop * depth
    return x[2] * depth * window.places(x)[1] * x[0] + band


def _together(size: int, window: Window) -> int:
    """How many rows of this size to take at once: BLAS is slow on thin matrices, but each more
    row brings more of the band's zeros."""
    return min(math.ceil(24 / max(size, 1)), window.span(0) // window.stride[0] + 1)


def _band(weight: Array, bias: Array | None, window: Window, rows: int) -> Array:
    """The top left corner of the band, as (output row, F, strip, kw * C + 1)."""
    filters, channels, kh, kw = weight.shape
    shape = (rows, filters, _under(0, rows + 1, window).stop, kw * channels + 1)
    band = np.zeros(shape, weight.dtype)
    kernel_rows = weight.transpose(0, 2, 3, 1).reshape(filters, kh, -1)
    for row in range(rows):
        band[row, :, _taps(row, window), :-1] = kernel_rows
    if bias is not None:
        band[:, :, 0, -1] = bias
    return band


def _block(band: Array, rows: int, first_strip: int, strips: int) -> Array:
    return band[:rows, :, first_strip : first_strip + strips].reshape(rows * band.shape[1], -1)


def _under(row: int, rows: int, window: Window) -> slice:
    """The image rows under the windows of these output rows."""
    return slice(row * window.stride[0], (row + rows - 1) * window.stride[0] + window.span(0))


def _taps(row: int, window: Window) -> slice:
    """Those that the kernel's rows really meet, for one output row."""
    under = _under(row, 1, window)
    return slice(under.start, under.stop, window.dilation[0])


def _flat(rows: Array) -> Array:
    return rows.reshape(-1, rows.shape[-1])


def _as_rows(images: Array) -> Array:
    """(N, C, H, W) as (H, C, W * N)."""
    _, channels, height, _ = images.shape
    return np.ascontiguousarray(images.transpose(2, 1, 3, 0)).reshape(height, channels, -1)


def _as_images(rows: Array, batch: int) -> Array:
    return rows.reshape(*rows.shape[:2], -1, batch).transpose(3, 1, 0, 2)
