"""1b. Off centre.

MNIST's digits are centred, and a network that has seen no others comes to rely on it. Write the
function that moves them. Then, for yourself, measure your classifier on test images that have moved
by 1, 2 and 4 pixels.
"""

import numpy as np

from minnn import Tensor


def shift(images: Tensor, down: int, right: int) -> Tensor:
    """Move host images (N, 1, H, W) by whole pixels. Negative numbers mean up and left.

    What leaves the picture is lost, and the space that it leaves behind is black (0). Do it
    without ``minnn.pad``.
    """
    # BEGIN SOLUTION
    height, width = images.shape[2:]
    margin = max(abs(down), abs(right))
    framed = np.pad(images.numpy(), [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    top, left = margin - down, margin - right
    return Tensor(framed[:, :, top : top + height, left : left + width])
    # END SOLUTION
