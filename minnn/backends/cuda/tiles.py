"""What the tiled kernels share: matrix products and convolutions differ only in how they load.

A block is 16 x 16 threads, and computes one tile of the output. It walks along the inner axis k
in steps of DEPTH, holding a slice of each operand in shared memory as ``tile[k, column]``.
"""

from typing import Any

from minnn.backends.cuda.language import Cells, blocks, cuda, divide, uint32

SIDE = DEPTH = 16
#: Extra columns in a shared tile, so that threads storing down a column hit different banks.
SKEW = 4
#: Enough blocks to keep a large GPU busy. A constant, so that results do not depend on the GPU.
ENOUGH_BLOCKS = 256


def splits_for(tiles: int, inner: int) -> int:
    """Into how many parts to cut the inner axis, when there are too few tiles to fill the GPU.

    Each part gets blocks of its own, and one more launch adds the parts up in a fixed order.
    """
    return min(blocks(ENOUGH_BLOCKS, tiles), inner // 128) if inner >= 512 else 1


@cuda.jit(device=True)
def share_of(inner: int) -> tuple[int, int]:
    """The stretch of the inner axis that belongs to this block's part."""
    steps, extra = divide((inner + DEPTH - 1) // DEPTH, cuda.gridDim.y)
    part = cuda.blockIdx.y  # the first parts take one extra step each
    first, last = steps * part + min(part, extra), steps * (part + 1) + min(part + 1, extra)
    return first * DEPTH, last * DEPTH


@cuda.jit(device=True)
def cell_to_load(along_k: bool) -> tuple[int, int]:
    """This thread's (k, column) in each 16 x 16 square of a tile.

    Neighbouring threads take neighbours in memory, so that their loads are served together.
    """
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    return uint32(x if along_k else y), uint32(y if along_k else x)


@cuda.jit(device=True)
def spot(thread: int, number: int, count: int) -> Any:
    """Where in the tile a thread's row (or column) ``number``, of ``count``, lies.

    Runs of four can be fetched from shared memory in one 128-bit load.
    """
    run = min(count, 4)
    return uint32(thread) * run + number // run * run * SIDE + number % run


@cuda.jit(device=True)
def multiply_tiles(
    totals: Cells, b_values: Cells, a_tile: Cells, b_tile: Cells, rows: int, columns: int
) -> None:
    """Add the tiles' product to a thread's totals: rows + columns loads, rows * columns sums."""
    k = 0
    while k < DEPTH:  # the compiler unrolls this, which it does not do with `for k in range`
        for column in range(columns):
            b_values[column] = b_tile[k, spot(cuda.threadIdx.x, column, columns)]
        for row in range(rows):
            a = a_tile[k, spot(cuda.threadIdx.y, row, rows)]
            for column in range(columns):
                totals[row, column] += a * b_values[column]
        k += 1
