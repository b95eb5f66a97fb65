"""4b. Layer norm.

Transformers normalise each sample by itself, over its features:

    y = (x - mean) / sqrt(variance + eps) * weight + bias

The variance is the mean of the squared distances from the mean. Build it from tensor operations,
not from minnn's own ``layer_norm``, and autograd does the backward pass.
"""

import minnn
from minnn import Tensor, nn


class LayerNorm(nn.Layer):
    """For x of shape (..., features).

    ``weight`` and ``bias`` are learnt, have shape (features,), and start at 1 and at 0.
    """

    def __init__(self, features: int, eps: float = 1e-5) -> None:
        self.eps = eps
        # BEGIN SOLUTION
        self.weight = nn.Parameter(minnn.ones(features))
        self.bias = nn.Parameter(minnn.zeros(features))
        # END SOLUTION

    def forward(self, x: Tensor) -> Tensor:
        # BEGIN SOLUTION
        centred = x - x.mean(axis=-1, keepdims=True)
        variance = (centred**2).mean(axis=-1, keepdims=True)
        return centred / minnn.sqrt(variance + self.eps) * self.weight + self.bias
        # END SOLUTION
