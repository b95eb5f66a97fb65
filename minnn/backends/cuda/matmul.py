"""The matrix product.

Both kernels compute ``out[part, batch] = a[batch] @ b[batch] + bias`` over one part of the inner
axis. They are given ``a`` transposed, so that both operands are (batch, k, column) and load alike.
"""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from minnn.backends.cuda.language import Cells, blocks, cuda, divide, int32, uint32
from minnn.backends.cuda.reduce import reduce
from minnn.backends.cuda.tiles import (
    DEPTH,
    ENOUGH_BLOCKS,
    SIDE,
    SKEW,
    cell_to_load,
    multiply_tiles,
    share_of,
    splits_for,
    spot,
)
from minnn.backends.interface import Shape
from minnn.backends.runtime import common
from minnn.backends.runtime.array import DeviceArray

PADDED_SIDE = SIDE + SKEW


@cuda.jit(device=True)
def corner(out: Cells, side: int) -> tuple[int, int, int]:
    """The batch, the top row and the left column of this block's tile."""
    rest, tile_column = divide(cuda.blockIdx.x, (out.shape[3] + side - 1) // side)
    batch, tile_row = divide(rest, (out.shape[2] + side - 1) // side)
    return batch, tile_row * side, tile_column * side


@cuda.jit(device=True)
def load_tile(
    tile: Cells, matrix: Cells, batch: int, first_k: int, first_column: int, squares: int
) -> None:
    """The block's threads copy a tile between them, with zeros beyond the matrix's edge."""
    k, column = cell_to_load(matrix.strides[1] < matrix.strides[2])
    row, start = uint32(first_k + k), uint32(first_column + column)
    room = int32(matrix.shape[2] - start if row < matrix.shape[1] else 0)
    for square in range(squares):
        step = square * SIDE
        value = matrix[batch, row, start + step] if step < room else tile.dtype.type(0)
        tile[k, column + step] = value


@cuda.jit
def shared_tiles(out: Cells, a: Cells, b: Cells, bias: Cells) -> None:
    """Each thread computes one element, and each block a 16 x 16 tile.

    The block fetches each operand element from global memory once, and then uses it 16 times.
    """
    a_tile = cuda.shared.array((DEPTH, PADDED_SIDE), out.dtype)
    b_tile = cuda.shared.array((DEPTH, PADDED_SIDE), out.dtype)
    batch, top, left = corner(out, SIDE)
    first, last = share_of(a.shape[1])
    total = out.dtype.type(0)
    for first_k in range(first, last, DEPTH):
        load_tile(a_tile, a, batch, first_k, top, 1)
        load_tile(b_tile, b, batch, first_k, left, 1)
        cuda.syncthreads()  # nobody multiplies until the tiles are complete
        for k in range(DEPTH):
            total += a_tile[k, cuda.threadIdx.y] * b_tile[k, cuda.threadIdx.x]
        cuda.syncthreads()  # nobody loads the next tiles while these are in use
    row, column, part = top + cuda.threadIdx.y, left + cuda.threadIdx.x, cuda.blockIdx.y
    if row < out.shape[2] and column < out.shape[3]:
        out[part, batch, row, column] = total + bias[row, column] if part == 0 else total


@cache
def register_tiles_of(each: int) -> Any:
    """The kernel in which a thread computes ``each`` x ``each`` elements."""
    side = SIDE * each
    padded = side + SKEW

    @cuda.jit
    def register_tiles(out: Cells, a: Cells, b: Cells, bias: Cells) -> None:
        """Each thread keeps a square of totals in registers, and each block a larger tile.

        A value read from shared memory now serves a whole row or column of that square.
        """
        a_tile = cuda.shared.array((DEPTH, padded), out.dtype)
        b_tile = cuda.shared.array((DEPTH, padded), out.dtype)
        totals = cuda.local.array((each, each), out.dtype)
        b_values = cuda.local.array(each, out.dtype)
        for i in range(each):
            for j in range(each):
                totals[i, j] = 0
        batch, top, left = corner(out, side)
        first, last = share_of(a.shape[1])
        for first_k in range(first, last, DEPTH):
            load_tile(a_tile, a, batch, first_k, top, each)
            load_tile(b_tile, b, batch, first_k, left, each)
            cuda.syncthreads()
            multiply_tiles(totals, b_values, a_tile, b_tile, each, each)
            cuda.syncthreads()
        part = uint32(cuda.blockIdx.y)
        for i in range(each):
            row = uint32(top) + spot(cuda.threadIdx.y, i, each)
            if row < out.shape[2]:
                for j in range(each):
                    column = uint32(left) + spot(cuda.threadIdx.x, j, each)
                    if column < out.shape[3]:
                        total = totals[i, j] + bias[row, column] if part == 0 else totals[i, j]
                        out[part, batch, row, column] = total

    return register_tiles


@lru_cache(maxsize=4096)
def plan(batch: int, rows: int, inner: int, columns: int, itemsize: int = 4) -> tuple[int, int]:
    """The elements per thread along each side, and the parts of the inner axis."""
    each = 1 if min(rows, columns) <= 32 else 4
    # The largest tiles pay only if they still fill the GPU, and in float64 run out of registers.
    if each == 4 and itemsize == 4 and _tiles(batch, rows, columns, 8) >= ENOUGH_BLOCKS:
        each = 8 if min(rows, columns) > 64 else 4
    return each, splits_for(_tiles(batch, rows, columns, each), inner)


def _tiles(batch: int, rows: int, columns: int, each: int) -> int:
    return batch * blocks(rows, SIDE * each) * blocks(columns, SIDE * each)


def matmul(
    a: DeviceArray,
    b: DeviceArray,
    bias: DeviceArray | None = None,
    *,
    rung: tuple[int, int] | None = None,
) -> DeviceArray:
    """``rung`` overrides ``plan``, for tests and benchmarks."""
    stack = () if a.ndim == b.ndim == 2 else np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    batch, (rows, inner), columns = math.prod(stack), a.shape[-2:], b.shape[-1]
    if not batch * rows * columns:
        return common.empty_like(a, (*stack, rows, columns))
    each, parts = rung or plan(batch, rows, inner, columns, a.dtype.itemsize)
    kernel = shared_tiles if each == 1 else register_tiles_of(each)
    out = common.empty_like(a, (parts, batch, rows, columns))
    a.runtime.launch(
        kernel, (_tiles(batch, rows, columns, each), parts), (SIDE, SIDE),
        out, _stacked(a, stack).swapaxes(1, 2), _stacked(b, stack),
        or_zero(bias, a).broadcast_to((rows, columns)),
    )  # fmt: skip
    return (out if parts == 1 else reduce(np.add, out, (0,))).reshape((*stack, rows, columns))


def or_zero(bias: DeviceArray | None, x: DeviceArray) -> DeviceArray:
    """A missing bias is one zero, broadcast: no second kernel is needed for that case."""
    return x.runtime.constant(np.zeros, (), x.dtype) if bias is None else bias


def _stacked(x: DeviceArray, stack: Shape) -> DeviceArray:
    """As (batch, rows, columns)."""
    if not stack:  # no stride of 0 here: Numba loads far better from an array it calls contiguous
        return x.view((1, *x.shape), (1, *x.strides))
    return x.broadcast_to(stack + x.shape[-2:]).reshape((math.prod(stack), *x.shape[-2:]))
