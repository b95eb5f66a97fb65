"""4c. A loss that forgives outliers.

Under squared error, one wild target drags the whole fit after it. Huber's loss is error ** 2 / 2
while the error is within ``delta`` of zero. Beyond that it goes on as a straight line, with no jump
and no kink where the two meet. Work out that line.
"""

import minnn
from minnn import Tensor


def huber_loss(outputs: Tensor, targets: Tensor, delta: float = 1.0) -> Tensor:
    """The mean of Huber's loss over all elements. The two tensors have the same shape."""
    # BEGIN SOLUTION
    size = minnn.abs(outputs - targets)
    return minnn.where(size <= delta, size**2 / 2, delta * (size - delta / 2)).mean()
    # END SOLUTION
