"""Convolution as a matrix product whose patch matrix is never built.

Images lie in memory as (H, C, W, N), with the batch innermost. Whatever the size of the batch, the
pixels that one weight meets in one row of all the images are then one long run of memory. And since
rows are outermost, each core keeps the same rows of the images from one layer to the next.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.interface import Convolution, Shape, Window
from minnn.backends.jit.elementwise import copy_into, strides_in_order
from minnn.backends.jit.kernel import Plan, offsets, remembered
from minnn.backends.jit.matmul import bias_or_zero, matmul
from minnn.backends.jit.reduce import reduce
from minnn.backends.jit.tiles import dot_plan, lanes_of, outer_plan, panel_width
from minnn.backends.runtime.array import DeviceArray

PAD_COPIES = True
#: The weight's gradient is summed in parts of about this many terms, which fit in a core's cache.
PART = 1024


def empty_images(like: DeviceArray, shape: Shape) -> DeviceArray:
    images: DeviceArray = like.runtime.empty(shape, like.dtype, _image_strides(shape))
    return images


@remembered
def _image_strides(shape: Shape) -> Shape:
    return strides_in_order(shape, (2, 1, 3, 0))


def as_images(x: DeviceArray) -> DeviceArray:
    """``x``, or a copy of it that lies in memory as images should."""
    return pad(x, x.shape, (...,))


def pad(x: DeviceArray, shape: Shape, inside: tuple[Any, ...]) -> DeviceArray:
    if shape == x.shape and x.strides == _image_strides(shape):
        return x
    padded = empty_images(x, shape)
    if shape != x.shape:
        copy_into(padded, x.dtype.type(0))
    copy_into(padded[inside], x)
    return padded


def implicit_gemm(x: DeviceArray, weight: DeviceArray, bias: Any, window: Window) -> DeviceArray:
    out = empty_images(x, (x.shape[0], weight.shape[0], *window.places(x.shape)))
    if not out.size:
        return out
    if out.size >= 1024 * weight.shape[0]:  # weights that are read so often had better be in order
        weight = weight.contiguous()
    plan = _forward_plan(
        x.shape, x.strides, weight.shape, weight.strides, window, x.dtype, bias is not None
    )
    plan.launch(out, weight, x, bias_or_zero(bias, x))
    return out


@remembered
def _forward_plan(
    x: Shape, strides: Shape, weight: Shape, weight_strides: Shape,
    window: Window, dtype: np.dtype[Any], bias: bool,
) -> Plan:  # fmt: skip
    """Each row of the result is a product: (filters, taps) times (taps, that row of all images)."""
    (sample, channel, down, across), (filters, channels, kh, kw) = strides, weight
    (sy, sx), (dy, dx), (rows, columns) = window.stride, window.dilation, window.places(x)
    # Each panel gets a list of just the taps that meet more than zeros. Few of those lists differ.
    panels = np.arange(0, columns * x[0], panel_width(dtype, columns * x[0]))
    by_panel = np.logical_or.reduceat(_useful(x, window, 1).repeat(x[0], axis=0), panels)
    downs, row_kinds = np.unique(_useful(x, window, 0), axis=0, return_inverse=True)
    acrosses, panel_kinds = np.unique(by_panel, axis=0, return_inverse=True)
    taps = np.arange(channels * kh * kw).reshape(channels, kh, kw)
    lists = [taps[:, ys][..., xs].ravel() for ys in downs for xs in acrosses]
    edges, steps = np.cumsum([0, *map(len, lists)]), np.concatenate(lists)
    kinds = np.arange(len(downs))[:, None] * len(acrosses) + panel_kinds
    row = np.arange(rows)
    return outer_plan(
        dtype,
        np.stack([row * filters * columns * x[0], 0 * row, row * sy * down, row_kinds], axis=1),
        offsets((filters, weight_strides[0])),
        offsets(*zip(weight[1:], weight_strides[1:], strict=True))[steps],
        offsets((channels, channel), (kh, dy * down), (kw, dx * across))[steps],
        offsets((columns, sx * across), (x[0], sample)),
        bias_down=bias,
        bias_across=0,
        spans=np.stack([edges[kinds], edges[kinds + 1]], axis=2),
    )


def _useful(x: Shape, window: Window, axis: int) -> NDArray[np.bool_]:
    """For each place of the window along an axis, which of its taps meet a real pixel."""
    places = np.arange(window.places(x)[axis])[:, None] * window.stride[axis]
    pixel = places + np.arange(window.kernel[axis]) * window.dilation[axis] - window.border[axis]
    end = x[2 + axis] - 2 * window.border[axis]
    return np.array((pixel >= 0) & (pixel < end) & (pixel % window.spacing[axis] == 0))


def weight_gradient(x: DeviceArray, grad: DeviceArray, window: Window) -> DeviceArray:
    grad, shape = as_images(grad), (grad.shape[1], x.shape[1], *window.kernel)
    parts, plan = _weight_plan(x.shape, x.strides, grad.shape, window, x.dtype)
    sums = x.runtime.empty((parts, math.prod(shape)), x.dtype)
    plan.launch(sums, grad, x, bias_or_zero(None, x))
    return reduce(np.add, sums, (0,)).reshape(shape)


@remembered
def _weight_plan(
    x: Shape, strides: Shape, grad: Shape, window: Window, dtype: np.dtype[Any]
) -> tuple[int, Plan]:
    """Each weight's gradient is a sum over all pixels of all images, in some number of parts."""
    (sample, channel, down, across), (batch, filters, rows, columns) = strides, grad
    (sy, sx), (dy, dx), (kh, kw) = window.stride, window.dilation, window.kernel
    by_filter = offsets((filters, columns * batch))
    by_tap = offsets((x[1], channel), (kh, dy * down), (kw, dx * across))
    pixels = [
        (rows, filters * columns * batch, sy * down),
        (columns, batch, sx * across),
        (batch, 1, sample),
    ]
    length = pixels.pop()[0]
    if sx == 1:  # neighbouring pixels then continue the run
        length *= pixels.pop()[0]
    # Short runs leave lanes empty. The other tile has to gather x, which many filters repay.
    if short := length < max(lanes_of(dtype) // 2, min(filters, 8 * lanes_of(dtype))):
        pixels.append((length, 1, 1))
    in_grad, in_x = (offsets(*[(axis[0], axis[n]) for axis in pixels]) for n in (1, 2))
    if short:
        return 1, outer_plan(
            dtype, np.zeros((1, 4), np.int64), by_filter, in_grad, in_x, by_tap, 0, 0
        )
    piece = 64 * math.ceil(length / max(1, round(length / PART)) / 64)
    runs = np.array(
        [
            (a + k, b + k, min(piece, length - k))
            for a, b in zip(in_grad, in_x, strict=True)
            for k in range(0, length, piece)
        ],
        np.int64,
    )
    firsts = np.arange(0, len(runs), max(1, PART // min(piece, length)))
    starts = offsets((len(firsts), filters * len(by_tap)))
    groups = np.stack([starts, firsts, np.r_[firsts[1:], len(runs)]], axis=1)
    return len(groups), dot_plan(dtype, groups, runs, by_filter, by_tap, bias=False)


def gemm(x: DeviceArray, weight: DeviceArray, bias: Any, window: Window) -> DeviceArray:
    """im2col, for comparison: copy the windows into a matrix, and then take a plain product."""
    patches = x.windows(window).transpose((3, 4, 5, 0, 1, 2)).contiguous()
    patches = patches.reshape((weight.size // weight.shape[0], math.prod(patches.shape[3:])))
    y = matmul(patches.T, weight.reshape((weight.shape[0], patches.shape[0])).T, bias)
    return y.reshape((x.shape[0], *window.places(x.shape), weight.shape[0])).transpose((0, 3, 1, 2))


def _gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return x[0] * math.prod(weight[1:]) * math.prod(window.places(x))


# With no patch matrix, the tiles compute just the sum of the definition. So that is "direct" too.
_IMPLICIT = Convolution(implicit_gemm, lambda x, weight, window: 0, weight_gradient)
CONVOLUTIONS = {
    "direct": _IMPLICIT,
    "gemm": Convolution(gemm, _gemm_scratch, weight_gradient),
    "implicit_gemm": _IMPLICIT,
}


def choose_convolution(direction: str, x: Shape, weight: Shape, window: Window) -> str:
    return "implicit_gemm"
