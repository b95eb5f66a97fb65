"""Convolution as a matrix product whose patch matrix is never built.

Images lie in memory as (H, C, W, N), with the batch innermost. Whatever the size of the batch, the
pixels that one weight meets in one row of all the images are then one long run of memory. And since
rows are outermost, each core keeps the same rows of the images from one layer to the next.
"""

import math
from typing import Any

import numpy as np

from minnn.backends.interface import Convolution, Shape, Window
from minnn.backends.jit.elementwise import copy_into, strides_in_order
from minnn.backends.jit.kernel import Plan, offsets, remembered
from minnn.backends.jit.matmul import bias_or_zero, matmul
from minnn.backends.jit.reduce import reduce
from minnn.backends.jit.tiles import dot_plan, lanes_of, outer_plan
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
    w_filter, w_channel, w_down, w_across = weight_strides
    row = np.arange(rows)
    # The kernel's rows come first among the taps, so those that meet only padding can be left out.
    first = np.clip(-((row * sy - window.border[0]) // dy), 0, kh)
    end = np.clip(-((row * sy + window.border[0] - x[2]) // dy), first, kh)
    starts = row * filters * columns * x[0], 0 * row, row * sy * down
    return outer_plan(
        dtype,
        np.stack([*starts, first * channels * kw, end * channels * kw], axis=1),
        offsets((filters, w_filter)),
        offsets((kh, w_down), (channels, w_channel), (kw, w_across)),
        offsets((kh, dy * down), (channels, channel), (kw, dx * across)),
        offsets((columns, sx * across), (x[0], sample)),
        bias_down=bias,
        bias_across=0,
    )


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
    if length < lanes_of(dtype) // 2:  # such runs would leave most lanes empty
        pixels.append((length, 1, 1))
    in_grad, in_x = (offsets(*[(axis[0], axis[n]) for axis in pixels]) for n in (1, 2))
    if length < lanes_of(dtype) // 2:
        lines = np.array([[0, 0, 0, 0, len(in_x)]], np.int64)
        return 1, outer_plan(dtype, lines, by_filter, in_grad, in_x, by_tap, 0, 0)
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
