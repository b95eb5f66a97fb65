"""2b. Rows of different lengths.

A tensor is a rectangle, so short rows are padded to fill it. Average the real part of each row,
with no Python loop, on the device where the rows are. ``minnn.arange`` and ``minnn.where`` help.
"""

import minnn
from minnn import Tensor


def padded_mean(rows: Tensor, lengths: Tensor) -> Tensor:
    """For rows (N, T) and lengths (N,), return (N,): the mean of ``rows[i, :lengths[i]]``.

    Each length is at least 1. The padding can hold anything, even NaN.
    """
    # BEGIN SOLUTION
    real = minnn.arange(rows.shape[1], device=rows.device) < lengths[:, None]
    return minnn.where(real, rows, 0).sum(axis=1) / lengths
    # END SOLUTION
