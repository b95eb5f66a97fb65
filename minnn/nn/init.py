"""Starting values for weights. Those whose names end in ``_`` refill a tensor and return it.

A weight of shape (outputs, inputs, ...) has ``fan_in`` = inputs and ``fan_out`` = outputs, each
times the size of the kernel.
"""

import math
from collections.abc import Sequence

from minnn.autograd import no_grad
from minnn.errors import ShapeError
from minnn.functional.creation import normal, uniform
from minnn.tensor import Tensor


def default(shape: int | Sequence[int], fan_in: int) -> Tensor:
    """What Linear and Conv2d start with, as in PyTorch: uniform within ``1 / sqrt(fan_in)``."""
    return uniform(shape, -(fan_in**-0.5), fan_in**-0.5)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Uniform from ``a`` to ``b``."""
    return _refill(tensor, uniform(tensor.shape, a, b, dtype=tensor.dtype, device=tensor.device))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Normal with this mean and standard deviation."""
    return _refill(
        tensor, normal(tensor.shape, mean, std, dtype=tensor.dtype, device=tensor.device)
    )


def zeros_(tensor: Tensor) -> Tensor:
    """All zeros."""
    return _refill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """All ones."""
    return _refill(tensor, 1)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value everywhere."""
    return _refill(tensor, val)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform within ``gain * sqrt(6 / (fan_in + fan_out))``: for tanh and sigmoid networks."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor)))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal with a standard deviation of ``gain * sqrt(2 / (fan_in + fan_out))``."""
    return normal_(tensor, std=gain * math.sqrt(2 / sum(_fans(tensor))))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """He's initialisation for ReLU networks: uniform within ``sqrt(6 / fan_in)``.

    For a leaky ReLU, ``a`` is its slope. ``mode="fan_out"`` keeps the size of the gradients.
    """
    bound = math.sqrt(3 * _he_variance(tensor, a, mode, nonlinearity))
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """He's initialisation for ReLU networks: a standard deviation of ``sqrt(2 / fan_in)``."""
    return normal_(tensor, std=math.sqrt(_he_variance(tensor, a, mode, nonlinearity)))


def _he_variance(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    gains = {"leaky_relu": 2 / (1 + slope**2), "relu": 2, "tanh": 25 / 9, "linear": 1, "sigmoid": 1}
    if nonlinearity not in gains or mode not in ("fan_in", "fan_out"):
        raise ValueError(f"init: mode is 'fan_in' or 'fan_out', and nonlinearity in {[*gains]}")
    return gains[nonlinearity] / _fans(tensor)[mode == "fan_out"]


def _fans(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2 or not tensor.size:
        raise ShapeError(
            f"init: expected a weight of shape (outputs, inputs, ...), got {tensor.shape}; "
            "use zeros_ for a bias"
        )
    return tensor.size // tensor.shape[0], tensor.size // tensor.shape[1]


def _refill(tensor: Tensor, values: Tensor | float) -> Tensor:
    with no_grad():
        tensor[...] = values
    return tensor
