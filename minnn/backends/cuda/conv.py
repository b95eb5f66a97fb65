"""Convolution as kernels, three ways. The images are already padded.

Shapes: x is (N, C, H, W), weight (F, C, kh, kw), and the result (N, F, OH, OW). Both gradients
come through here too, as convolutions of transposed and flipped views (see ``ops/conv.py``).
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.cuda.language import (
    THREADS,
    Cells,
    blocks,
    cuda,
    divide,
    int32,
    uint32,
    unravel,
)
from minnn.backends.cuda.matmul import matmul, or_zero, plan
from minnn.backends.cuda.reduce import reduce
from minnn.backends.cuda.tiles import (
    DEPTH,
    SIDE,
    SKEW,
    cell_to_load,
    multiply_tiles,
    share_of,
    splits_for,
    spot,
)
from minnn.backends.interface import Convolution, Shape, Window
from minnn.backends.runtime import common
from minnn.backends.runtime.array import DeviceArray

#: A thread of the implicit product computes this many pixels, so a block computes PIXELS.
EACH = 4
PIXELS = SIDE * EACH
PADDED_PIXELS = PIXELS + SKEW
PAD_COPIES = False


def pad(x: DeviceArray, shape: Shape, inside: tuple[Any, ...]) -> DeviceArray:
    if shape == x.shape:
        return x
    padded = common.full_like(x, 0, shape)
    x.runtime.copy_into(padded[inside], x)
    return padded


@cuda.jit
def convolve_directly(out: Cells, windows: Cells, weight: Cells, bias: Cells) -> None:
    """Each thread computes one output pixel: one filter times one window."""
    i = cuda.grid(1)
    if i < out.size:
        sample, f, row, column = unravel(i, out.shape)
        total = out.dtype.type(0)
        for c in range(weight.shape[1]):
            for ky in range(weight.shape[2]):
                for kx in range(weight.shape[3]):
                    total += weight[f, c, ky, kx] * windows[sample, row, column, c, ky, kx]
        out[sample, f, row, column] = total + bias[f]


def direct(x: DeviceArray, weight: DeviceArray, bias: Any, window: Window) -> DeviceArray:
    """The definition, with every operand read straight from global memory."""
    out = common.empty_like(x, (x.shape[0], weight.shape[0], *window.places(x.shape)))
    arguments = out, x.windows(window), weight, or_zero(bias, x).broadcast_to(weight.shape[:1])
    x.runtime.launch(convolve_directly, blocks(out.size), THREADS, *arguments)
    return out


def gemm(x: DeviceArray, weight: DeviceArray, bias: Any, window: Window) -> DeviceArray:
    """im2col: copy each window into a column of a patch matrix, then take the matrix product."""
    samples, filters, places = x.shape[0], weight.shape[0], window.places(x.shape)
    patches = x.windows(window).transpose((0, 3, 4, 5, 1, 2)).contiguous()
    patches = patches.reshape((samples, weight.size // filters, math.prod(places)))
    flat = weight.reshape((filters, weight.size // filters))
    return matmul(flat, patches, bias and bias[:, None]).reshape((samples, filters, *places))


@cuda.jit(device=True)
def gather_tile(
    tile: Cells, memory: Cells, taps: Cells, origins: Cells, first_k: int, first: int, squares: int
) -> None:
    """Load a tile of a matrix that is never built: (k, column) is at taps[k] + origins[column]."""
    k, column = cell_to_load(taps.size > origins.size)
    row, start = uint32(first_k + k), uint32(first + column)
    room = int32(origins.size - start if row < taps.size else 0)
    tap = taps[row] if room > 0 else 0
    for square in range(squares):
        step = square * SIDE
        value = memory[uint32(tap + origins[start + step])] if step < room else tile.dtype.type(0)
        tile[k, column + step] = value


@cache
def implicit_product_of(each: int) -> Any:
    """The kernel in which a thread computes EACH pixels of ``each`` filters."""
    height = SIDE * each
    padded = height + SKEW

    @cuda.jit
    def implicit_product(
        out: Cells, bias: Cells,
        weight: Cells, filters: Cells, weight_taps: Cells,
        x: Cells, pixels: Cells, x_taps: Cells,
    ) -> None:  # fmt: skip
        """The register-tiled matrix product of filters and patches, loading through offsets.

        ``out`` is (part, sample, filter, pixel).
        """
        weight_tile = cuda.shared.array((DEPTH, padded), out.dtype)
        patch_tile = cuda.shared.array((DEPTH, PADDED_PIXELS), out.dtype)
        totals = cuda.local.array((each, EACH), out.dtype)
        values = cuda.local.array(EACH, out.dtype)
        for i in range(each):
            for j in range(EACH):
                totals[i, j] = 0
        top, left, part = cuda.blockIdx.z * height, cuda.blockIdx.x * PIXELS, cuda.blockIdx.y
        first, last = share_of(x_taps.size)
        for first_k in range(first, last, DEPTH):
            gather_tile(weight_tile, weight, weight_taps, filters, first_k, top, each)
            gather_tile(patch_tile, x, x_taps, pixels, first_k, left, EACH)
            cuda.syncthreads()
            multiply_tiles(totals, values, weight_tile, patch_tile, each, EACH)
            cuda.syncthreads()
        for j in range(EACH):
            sample, pixel = divide(left + spot(cuda.threadIdx.x, j, EACH), out.shape[3])
            for i in range(each):
                f = uint32(top + spot(cuda.threadIdx.y, i, each))
                if f < out.shape[2] and sample < out.shape[1]:
                    out[part, sample, f, pixel] = (
                        totals[i, j] + bias[f] if part == 0 else totals[i, j]
                    )

    return implicit_product


def implicit_gemm(x: DeviceArray, weight: DeviceArray, bias: Any, window: Window) -> DeviceArray:
    """No patch matrix: an element's address is its window's offset plus its offset in the window.

    Both lists of offsets depend on shapes alone, so they are worked out once and kept.
    """
    samples, filters, places = x.shape[0], weight.shape[0], window.places(x.shape)
    each, grid = _implicit_plan(x.shape, weight.shape, window)
    out = common.empty_like(x, (grid[1], samples, filters, math.prod(places)))
    x.runtime.launch(
        implicit_product_of(each), grid, (SIDE, SIDE),
        out, or_zero(bias, x).broadcast_to((filters,)),
        *_as_offsets(weight), *_as_offsets(x.windows(window)),
    )  # fmt: skip
    return reduce(np.add, out, (0,)).reshape((samples, filters, *places))


def _implicit_plan(x: Shape, weight: Shape, window: Window) -> tuple[int, Shape]:
    """The filters per thread, and the grid."""
    each = 1 if weight[0] <= SIDE else 2 if weight[0] <= 2 * SIDE else 4
    across = blocks(x[0] * math.prod(window.places(x)), PIXELS)
    down = blocks(weight[0], SIDE * each)
    return each, (across, splits_for(across * down, math.prod(weight[1:])), down)


def _as_offsets(x: DeviceArray) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """The buffer, where each filter or window starts in it, and the steps to its (c, ky, kx)."""
    origins = x.runtime.constant(_offsets, x.shape[:-3], x.strides[:-3], x.offset)
    return x.whole_buffer(), origins, x.runtime.constant(_offsets, x.shape[-3:], x.strides[-3:], 0)


def _offsets(shape: Shape, strides: Shape, start: int) -> NDArray[np.int32]:
    steps = np.ix_(*(np.arange(n) * stride for n, stride in zip(shape, strides, strict=True)))
    return np.ravel(sum(steps) + start).astype(np.int32)


def _partial_sums(parts: int, x: Shape, weight: Shape, window: Window) -> int:
    return parts * x[0] * weight[0] * math.prod(window.places(x)) if parts > 1 else 0


def _gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    inner, pixels = math.prod(weight[1:]), math.prod(window.places(x))
    _, parts = plan(x[0], weight[0], inner, pixels)
    return x[0] * inner * pixels + _partial_sums(parts, x, weight, window)


def _implicit_gemm_scratch(x: Shape, weight: Shape, window: Window) -> int:
    offsets = x[0] * math.prod(window.places(x)) + weight[0] + 2 * math.prod(weight[1:])
    return offsets + _partial_sums(_implicit_plan(x, weight, window)[1][1], x, weight, window)


CONVOLUTIONS = {
    "direct": Convolution(direct, lambda x, weight, window: 0),
    "gemm": Convolution(gemm, _gemm_scratch),
    "implicit_gemm": Convolution(implicit_gemm, _implicit_gemm_scratch),
}


def choose_convolution(direction: str, x: Shape, weight: Shape, window: Window) -> str:
    # A tile has 16 rows for the channels that a pass produces. With one or two it is mostly empty.
    # The weight's pass has few outputs and long sums, so it always needs the product's split.
    produced = weight[0] if direction == "forward" else weight[1]
    return "direct" if produced <= 2 and direction != "weight" else "implicit_gemm"
