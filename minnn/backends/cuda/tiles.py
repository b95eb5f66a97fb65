"""What the tiled kernels share: matrix products and convolutions differ only in how they load.

A block is 16 x 16 threads, and computes one tile of the output. It walks along the inner axis k
in steps of DEPTH, holding a slice of each operand in shared memory as ``tile[k, column]``.
"""

from __future__ import annotations

from minnn.backends.cuda.language import THREADS, Cells, blocks, cuda

SIDE = 16
DEPTH = 16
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
    steps = (inner + DEPTH - 1) // DEPTH
    part, parts = cuda.blockIdx.y, cuda.gridDim.y
    return steps * part // parts * DEPTH, min(steps * (part + 1) // parts * DEPTH, inner)


@cuda.jit(device=True)
def cell_to_load(turn: int, width: int, along_k: bool) -> tuple[int, int]:
    """The (k, column) that this thread loads: neighbouring threads take neighbours in memory."""
    cell = turn * THREADS + cuda.threadIdx.y * SIDE + cuda.threadIdx.x
    if along_k:
        return cell % DEPTH, cell // DEPTH
    return cell // width, cell % width


@cuda.jit(device=True)
def spot(thread: int, number: int, count: int) -> int:
    """Where in the tile a thread's row (or column) ``number``, of ``count``, lies.

    Runs of four can be fetched from shared memory in one 128-bit load.
    """
    run = min(count, 4)
    return (number // run * SIDE + thread) * run + number % run


@cuda.jit(device=True)
def multiply_tiles(totals: Cells, a_tile: Cells, b_tile: Cells, rows: int, columns: int) -> None:
    """Add the tiles' product to this thread's totals: rows + columns loads for rows * columns sums."""
    for k in range(DEPTH):
        for row in range(rows):
            a = a_tile[k, spot(cuda.threadIdx.y, row, rows)]
            for column in range(columns):
                totals[row, column] += a * b_tile[k, spot(cuda.threadIdx.x, column, columns)]
