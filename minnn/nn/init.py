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


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform within ``gain * sqrt(6 / (fan_in + fan_out))``: for tanh and sigmoid networks."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor)))
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal with a standard deviation of ``gain * sqrt(2 / (fan_in + fan_out))``."""
    return normal_(tensor, std=gain * math.sqrt(2 / sum(_fans(tensor))))


def kaiming_uniform_(tensor: Tensor) -> Tensor:
    """He's initialisation for ReLU networks: uniform within ``sqrt(6 / fan_in)``."""
    bound = math.sqrt(6 / _fans(tensor)[0])
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(tensor: Tensor) -> Tensor:
    """He's initialisation for ReLU networks: a standard deviation of ``sqrt(2 / fan_in)``."""
    return normal_(tensor, std=math.sqrt(2 / _fans(tensor)[0]))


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
