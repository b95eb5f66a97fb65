"""2a. Boxes that overlap.

An object detector is scored by how well its boxes cover the true ones: the area of their
intersection divided by that of their union. Compute this for all pairs by broadcasting, with no
Python loop and no NumPy, so that the code runs on any device. ``minnn.minimum`` and
``minnn.maximum`` help.
"""

import minnn
from minnn import Tensor


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    """For boxes a (N, 4) and b (M, 4), return (N, M): intersection over union of a[i] and b[j].

    A box is (left, top, right, bottom), with left < right and top < bottom.
    """

    # BEGIN SOLUTION
    def area(start: Tensor, end: Tensor) -> Tensor:
        sides = minnn.maximum(end - start, 0)
        return sides[..., 0] * sides[..., 1]

    a_start, a_end, b_start, b_end = a[:, None, :2], a[:, None, 2:], b[:, :2], b[:, 2:]
    both = area(minnn.maximum(a_start, b_start), minnn.minimum(a_end, b_end))
    return both / (area(a_start, a_end) + area(b_start, b_end) - both)
    # END SOLUTION
