"""9b. Attention in a sliding window.

Some transformers let a position see only itself and the few positions just before it. Each further
block then reaches a little further back, as the layers of a convolutional network do.

Work out the weights of such attention from ``@``, ``minnn.where`` and ``minnn.softmax``.
"""

import math

import minnn
from minnn import Tensor


def attention_weights(q: Tensor, k: Tensor, window: int) -> Tensor:
    """From queries and keys of shape (..., T, d) to weights (..., T, T), a row for each query.

    The scores are scaled as in the lesson. Query i sees the keys from i - window + 1 to i.
    """
    # BEGIN SOLUTION
    steps = minnn.arange(q.shape[-2], device=q.device)
    back = steps[:, None] - steps
    products = q @ minnn.swapaxes(k, -1, -2) / math.sqrt(q.shape[-1])
    return minnn.softmax(minnn.where((back >= 0) & (back < window), products, -math.inf))
    # END SOLUTION
