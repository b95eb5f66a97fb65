"""6c. Two layers for the price of one.

In evaluation, batch norm only scales and shifts each channel:

    y = (x - running_mean) / sqrt(running_var + eps) * weight + bias

A convolution before it can do that for free, with other filters and biases. Find them.
"""

import minnn
from minnn import Tensor, nn


def fold(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of one convolution that computes ``norm(conv(x))``.

    ``conv.bias`` may be None. Leave both layers as they are.
    """
    # BEGIN SOLUTION
    scale = norm.weight / minnn.sqrt(norm.running_var + norm.eps)
    offset = -norm.running_mean if conv.bias is None else conv.bias - norm.running_mean
    return conv.weight * scale.reshape(-1, 1, 1, 1), offset * scale + norm.bias
    # END SOLUTION
