"""7a. A thread for each pixel.

Flip an image from left to right. The launch is written for you: its blocks are 16 by 16 threads,
and there are enough of them to cover the image, so some threads fall outside it.

Budget: one read and one write for each pixel.
"""

from typing import Any

from numba import cuda

import minnn
from minnn import Tensor


@cuda.jit
def mirror_kernel(out: Any, image: Any) -> None:
    """One thread writes one pixel. The grid's x runs along the columns and its y down the rows."""
    # BEGIN SOLUTION
    column, row = cuda.grid(2)
    height, width = image.shape
    if row < height and column < width:
        out[row, column] = image[row, width - 1 - column]
    # STUDENT: pass  # your code here
    # END SOLUTION


def mirror(image: Tensor) -> Tensor:
    rows, columns = image.shape
    grid = ((columns + 15) // 16, (rows + 15) // 16)
    return minnn.launch(mirror_kernel, image, out=image.shape, grid=grid, block=(16, 16))
