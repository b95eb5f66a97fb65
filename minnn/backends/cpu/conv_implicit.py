"""Convolution as matrix products without a patch matrix: the fast way, in NumPy.

Two ideas make it so. Images lie in memory as (H, C, W, N), with the batch innermost, so every copy
moves long runs. And only the kernel's *width* is unrolled: strip y holds what each kernel column
meets in image row y. Then kh neighbouring strips already are the patches of one output row::

    out[0]     W0 W1 W2  .  .       strips[0]
    out[1]  =   . W0 W1 W2  .   @   strips[1]      Wy is kernel row y, as an (F, kw * C) matrix
    out[2]      .  . W0 W1 W2          ...

Each pass multiplies by small blocks of that *band*, and so skips most of its zeros.
"""

from __future__ import annotations

import math

import numpy as np

from minnn.backends.interface import Array, Shape, Window


def forward(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """A few output rows at a time: a block of the band times the strips under those rows."""
    down, across = window.places(x.shape)
    together = _together(len(weight), window)
    strips, band = _strips(x, window), _band(weight, window, together)
    out = np.empty((down, len(weight), across * len(x)), x.dtype)
    for row in range(0, down, together):
        rows = out[row : row + together]
        under = strips[_under(row, len(rows), window)]
        np.matmul(_block(band, len(rows), 0, len(under)), _flat(under), out=_flat(rows))
        if bias is not None:
            rows += bias[:, None]
    return _as_images(out, len(x))


def weight_gradient(grad: Array, x: Array, window: Window) -> Array:
    """The band's gradient, block by block. Each weight then adds up its places in the band."""
    filters, strips, grads = grad.shape[1], _strips(x, window), _as_rows(grad)
    together = _together(filters, window)
    band = np.zeros((_under(0, together, window).stop, strips.shape[1], together, filters), x.dtype)
    for row in range(0, len(grads), together):
        rows = grads[row : row + together]
        under = strips[_under(row, len(rows), window)]
        product = _flat(under) @ _flat(rows).T
        band[: len(under), :, : len(rows)] += product.reshape(len(under), -1, len(rows), filters)
    total: Array = sum(band[_taps(row, window), :, row] for row in range(together))
    return total.reshape(*window.kernel, x.shape[1], filters).transpose(3, 2, 0, 1)


def input_gradient(grad: Array, weight: Array, shape: Shape, window: Window) -> Array:
    """The band, transposed, leads from output rows to strips; and the strips lead to pixels."""
    (batch, channels, height, width), (down, across) = shape, grad.shape[2:]
    grads, kw, stride = _as_rows(grad), window.kernel[1], window.stride[0]
    together = _together(kw * channels // 2, window)
    band = _band(weight, window, (together + window.span(0)) // stride + 2)
    pixels = np.zeros((height, channels, width, batch), grad.dtype)
    for top in range(0, _under(0, down, window).stop, together):
        lines = pixels[top : top + together]
        first = max(0, min(top, top + stride - window.span(0)) // stride)  # the rows that use them
        rows = grads[first : (top + len(lines) - 1) // stride + 1]
        block = _block(band, len(rows), top - first * stride, len(lines))
        strips = (block.T @ _flat(rows)).reshape(len(lines), kw, channels, across, batch)
        for kx in range(kw):
            lines[:, :, window.tap(1, kx, across)] += strips[:, kx]
    return _as_images(pixels, batch)


def scratch(x: Shape, weight: Shape, window: Window) -> int:
    strips = x[0] * x[1] * x[2] * window.kernel[1] * window.places(x)[1]
    together = _together(weight[0], window)
    lines: int = _under(0, together + 1, window).stop
    return strips + together * lines * math.prod(weight) // weight[2]  # and the band


def arrange(x: Array) -> Array:
    return _as_images(_as_rows(x), len(x))


def _together(size: int, window: Window) -> int:
    """How many rows of this size to take at once: BLAS is slow on thin matrices, but each more
    row brings more of the band's zeros."""
    return min(math.ceil(24 / max(size, 1)), window.span(0) // window.stride[0] + 1)


def _strips(x: Array, window: Window) -> Array:
    """(H, kw * C, OW * N): kw copies of x, where a patch matrix would hold kh * kw."""
    batch, channels, height, width = x.shape
    across = window.places(x.shape)[1]
    pixels = _as_rows(x).reshape(height, channels, width, batch)
    strips = np.empty((height, window.kernel[1], channels, across, batch), x.dtype)
    for kx in range(window.kernel[1]):
        strips[:, kx] = pixels[:, :, window.tap(1, kx, across)]
    return strips.reshape(height, -1, across * batch)


def _band(weight: Array, window: Window, rows: int) -> Array:
    """The top left corner of the band, as (output row, F, strip, kw * C)."""
    filters, channels, kh, kw = weight.shape
    band = np.zeros((rows, filters, _under(0, rows + 1, window).stop, kw * channels), weight.dtype)
    for row in range(rows):
        place = band[row, :, _taps(row, window)]
        place.reshape(filters, kh, kw, channels)[...] = weight.transpose(0, 2, 3, 1)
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
    """(N, C, H, W) as (H, C, W * N). Results stay that way, so only a network's input is moved."""
    _, channels, height, _ = images.shape
    return np.ascontiguousarray(images.transpose(2, 1, 3, 0)).reshape(height, channels, -1)


def _as_images(rows: Array, batch: int) -> Array:
    return rows.reshape(*rows.shape[:2], -1, batch).transpose(3, 1, 0, 2)
