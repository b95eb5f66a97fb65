"""``minnn.nn.functional``, which programs import as ``F``."""

from typing import Any

from minnn.functional import arranging, choosing, elementwise, extras, losses, network
from minnn.functional.extras import l1_loss, smooth_l1_loss, softplus
from minnn.functional.sequences import embedding, gelu, layer_norm, scaled_dot_product_attention
from minnn.spellings.keywords import spelled
from minnn.tensor import Tensor

__all__ = [
    "adaptive_avg_pool2d", "avg_pool2d", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "conv2d", "conv_transpose2d", "cross_entropy", "dropout", "dropout2d", "elu", "embedding",
    "gelu", "interpolate", "l1_loss", "layer_norm", "leaky_relu", "linear", "log_softmax",
    "max_pool2d", "mse_loss", "nll_loss", "normalize", "one_hot", "pad", "relu",
    "scaled_dot_product_attention", "sigmoid", "silu", "smooth_l1_loss", "softmax", "softplus",
    "tanh",
]  # fmt: skip

relu, sigmoid, tanh = map(spelled, (elementwise.relu, elementwise.sigmoid, elementwise.tanh))
leaky_relu, elu, silu = map(spelled, (network.leaky_relu, extras.elu, extras.silu))
dropout, dropout2d = spelled(network.dropout), spelled(extras.dropout2d)
conv2d, conv_transpose2d = spelled(network.conv2d), spelled(network.conv_transpose2d)
max_pool2d, avg_pool2d = map(spelled, (network.max_pool2d, network.avg_pool2d))
adaptive_avg_pool2d, pad = network.adaptive_avg_pool2d, arranging.pad
interpolate, normalize = spelled(extras.interpolate), spelled(extras.normalize)
cross_entropy, nll_loss = spelled(losses.cross_entropy), spelled(losses.nll_loss)
mse_loss, binary_cross_entropy = spelled(losses.mse_loss), spelled(losses.binary_cross_entropy)
binary_cross_entropy_with_logits = spelled(losses.binary_cross_entropy_with_logits)


def _axis(x: Tensor, dim: int | None) -> int:
    """Without ``dim``, PyTorch chooses the axis from the number of axes."""
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim


@spelled
def softmax(x: Tensor, dim: int | None = None) -> Tensor:
    return network.softmax(x, _axis(x, dim))


@spelled
def log_softmax(x: Tensor, dim: int | None = None) -> Tensor:
    return network.log_softmax(x, _axis(x, dim))


def linear(x: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
    return x @ weight.T if bias is None else x @ weight.T + bias


def one_hot(labels: Tensor, num_classes: int = -1) -> Tensor:
    return choosing.one_hot(labels, None if num_classes == -1 else num_classes).astype("int64")
