"""Gradient clipping, under PyTorch's name."""

from collections.abc import Iterable

from minnn.functional.algebra import norm
from minnn.functional.arranging import stack
from minnn.functional.elementwise import minimum
from minnn.tensor import Tensor


def clip_grad_norm_(parameters: Iterable[Tensor], max_norm: float, norm_type: int = 2) -> Tensor:
    """Shorten the gradients, as one long vector, to ``max_norm``. Returns its length before."""
    given = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = [each._grad for each in dict.fromkeys(given) if each._grad is not None]
    length = norm(stack([norm(grad, norm_type) for grad in grads] or [0.0]), norm_type)
    factor = minimum(max_norm / (length + 1e-6), 1)
    for grad in grads:
        grad *= factor
    return length
