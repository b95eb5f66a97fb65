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

import functools
import math
from typing import NamedTuple

import numpy as np

from minnn.backends.interface import Array, Pair, Shape, Window

#: A first layer's weights have a small gradient of very long sums, which are quicker in parts.
#: Within these limits, in elements and in multiplications, OpenBLAS can skip copying its operands.
SMALL_RESULT, SMALL_PRODUCT = 1200, 1_000_000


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
    kernel_rows = _kernel_rows(weight, x.strips.shape[1])
    if bias is not None:
        kernel_rows[0, -1] = bias
    block = _block(kernel_rows, _pattern(window, together, range(_under(0, together, window).stop)))
    out = np.empty((down, filters, x.strips.shape[2]), weight.dtype)
    for row in range(0, down, together):
        under = _flat(x.strips[_under(row, together, window)])
        rows = _flat(out[row : row + together])
        np.matmul(block[: len(under), : len(rows)].T, under, out=rows)
    return _as_images(out, len(x.images))


def parameter_gradients(grad: Array, x: Unrolled, window: Window) -> tuple[Array, Array]:
    """The band's gradient, block by block. Each weight then adds up its places in the band."""
    filters, grads, depth = grad.shape[1], _as_rows(grad), x.strips.shape[1]
    together = _together(filters, window)
    block = np.zeros((_under(0, together, window).stop * depth, together * filters), grad.dtype)
    length = grads.shape[2]
    step = SMALL_PRODUCT // block.size if block.size <= SMALL_RESULT else length
    for row in range(0, len(grads), together):
        under = _flat(x.strips[_under(row, together, window)])
        rows = _flat(grads[row : row + together])
        for start in range(0, length, step):
            part = np.s_[:, start : start + step]
            block[: len(under), : len(rows)] += under[part] @ rows[part].T
    places = block.reshape(-1, depth, together, filters)
    total = functools.reduce(np.add, [places[_taps(n, window), :, n] for n in range(together)])
    return total[:, :-1].reshape(*window.kernel, -1, filters).transpose(3, 2, 0, 1), total[0, -1]


def input_gradient(grad: Array, weight: Array, shape: Shape, window: Window) -> Array:
    """The band, transposed, leads from output rows to strips; and the strips lead to pixels."""
    (batch, channels, height, width), (filters, _, across) = shape, grad.shape[1:]
    grads, kw, stride = _as_rows(grad), window.kernel[1], window.stride[0]
    # A block makes the strips that `together` output rows step over. It needs those rows, and
    # the `earlier` ones whose windows reach down so far.
    together = _together(kw * channels * stride // 2, window)
    earlier = (window.span(0) - 1) // stride
    needed = earlier + together
    pattern = _pattern(window, needed, range(earlier * stride, needed * stride))
    block = _block(_kernel_rows(weight, kw * channels), pattern)
    tops = range(0, math.ceil(height / stride), together)
    strips = np.empty((len(tops), len(block), across * batch), grad.dtype)
    for top, out in zip(tops, strips, strict=True):
        rows = _flat(grads[max(0, top - earlier) : top + together])
        lacking = max(0, earlier - top) * filters  # at the top there are no earlier rows
        np.matmul(block[:, lacking : lacking + len(rows)], rows, out=out)
    strips = strips.reshape(-1, kw, channels, across, batch)
    pixels = np.zeros((height, channels, width, batch), grad.dtype)
    for kx in range(kw):
        pixels[:, :, window.tap(1, kx, across)] += strips[:height, kx]
    return _as_images(pixels, batch)


def scratch(x: Shape, weight: Shape, window: Window) -> int:
    depth, together = window.kernel[1] * x[1] + 1, _together(weight[0], window)
    matrices = window.kernel[0] + 1 + together * _under(0, together, window).stop
    return int(depth * (x[2] * window.places(x)[1] * x[0] + matrices * weight[0]))


def _together(size: int, window: Window) -> int:
    """How many rows of this size to take at once: BLAS is slow on thin matrices, but each more
    row brings more of the band's zeros."""
    return min(math.ceil(24 / max(size, 1)), window.span(0) // window.stride[0] + 1)


def _kernel_rows(weight: Array, depth: int) -> Array:
    """W0, W1, ... and last a matrix of zeros, each transposed and filled up to (depth, F)."""
    filters, channels, kh, kw = weight.shape
    rows = np.zeros((kh + 1, depth, filters), weight.dtype)
    rows[:kh, : kw * channels] = weight.transpose(2, 3, 1, 0).reshape(kh, -1, filters)
    return rows


@functools.lru_cache(maxsize=256)
def _pattern(window: Window, rows: int, strips: range) -> Array:
    """Which kernel row joins each strip to each of the first output rows: -1 picks the zeros."""
    below_top = np.array(strips)[:, None] - np.arange(rows) * window.stride[0]
    met = (below_top >= 0) & (below_top < window.span(0)) & (below_top % window.dilation[0] == 0)
    return np.where(met, below_top // window.dilation[0], -1)


def _block(kernel_rows: Array, pattern: Array) -> Array:
    """A part of the transposed band, as a matrix: (strips * depth, output rows * F)."""
    return kernel_rows[pattern].swapaxes(1, 2).reshape(len(pattern) * kernel_rows.shape[1], -1)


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
