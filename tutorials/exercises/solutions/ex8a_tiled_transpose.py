"""8a. A tiled transpose.

A GPU's memory serves neighbouring threads fastest when they ask for neighbouring elements. In
``out[column, row] = x[row, column]`` they read along a row but write down a column. Pass each tile
through shared memory, so that they run along a row both times. Keep it all in the one function.

Budget: one read and one write for each element. Every sector of global memory is used in full: a
matrix of 32 by 32 takes 128 sectors to read and 128 to write.
"""

from typing import Any

from numba import cuda, float32

import minnn
from minnn import Tensor

TILE = 16


@cuda.jit
def transpose_kernel(out: Any, x: Any) -> None:
    """One block moves one tile: ``blockIdx.x`` counts across x, and ``blockIdx.y`` down it."""
    # BEGIN SOLUTION
    tile = cuda.shared.array((TILE, TILE), float32)
    across, down = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    if top + down < x.shape[0] and left + across < x.shape[1]:
        tile[down, across] = x[top + down, left + across]
    cuda.syncthreads()
    if left + down < out.shape[0] and top + across < out.shape[1]:
        out[left + down, top + across] = tile[across, down]
    # STUDENT: pass  # your code here
    # END SOLUTION


def transpose(x: Tensor) -> Tensor:
    rows, columns = x.shape
    grid = ((columns + TILE - 1) // TILE, (rows + TILE - 1) // TILE)
    return minnn.launch(transpose_kernel, x, out=(columns, rows), grid=grid, block=(TILE, TILE))
