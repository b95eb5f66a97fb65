"""9c. A cache of keys and values.

To write one more token, the lesson runs its model on the whole window again. But a position never
sees later ones, so its key and its value never change. Real language models keep them in a cache,
and work only on the newest position.
"""

import minnn
from minnn import Tensor, nn


class CachedAttention(nn.Layer):
    """Causal self-attention with one head, for one position at a time."""

    def __init__(self, width: int) -> None:
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.reset()

    def reset(self) -> None:
        """Forget all positions, to begin a new text."""
        # BEGIN SOLUTION
        self.keys, self.values = [], []
        # END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        """Take the next position of N texts, (N, width), and return what it gathers, (N, width).

        Each linear layer may see each position only once. You may use the library's attention.
        """
        # BEGIN SOLUTION
        self.keys.append(self.key(x))
        self.values.append(self.value(x))
        keys, values = minnn.stack(self.keys, 1), minnn.stack(self.values, 1)
        return minnn.scaled_dot_product_attention(self.query(x)[:, None], keys, values)[:, 0]
        # END SOLUTION
