"""6b. A filter that you design.

In Conway's Game of Life each cell has eight neighbours. A live cell stays alive with two or three
live neighbours, a dead cell comes alive with exactly three, and every other cell is dead next time.
Count the neighbours of all the cells with one ``minnn.conv2d``.
"""

import minnn
from minnn import Tensor


def life(boards: Tensor) -> Tensor:
    """One generation for boards (N, 1, H, W) of 0.0 and 1.0. Cells beyond the edge are dead.

    The result has the same shape, type and device.
    """
    # BEGIN SOLUTION
    ring = Tensor([[[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]], "float32", boards.device)
    neighbours = minnn.conv2d(boards, ring, padding=1)
    return ((neighbours == 3) | ((neighbours == 2) & (boards == 1))).astype("float32")
    # END SOLUTION
