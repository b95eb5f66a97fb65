"""5b. A speed limit.

One huge gradient can throw the weights somewhere they never return from. Clipping, between
``backward()`` and ``step()``, shortens such a gradient and keeps its direction.
"""

import math

from minnn import Tensor


def clip_gradients(parameters: list[Tensor], limit: float) -> float:
    """Think of all the ``.grad`` as one long vector, and scale it down to length ``limit``.

    Leave a shorter one alone. Skip parameters without a gradient. Return the length before.
    """
    # BEGIN SOLUTION
    grads = [each.grad for each in parameters if each.grad is not None]
    length = math.sqrt(sum((grad**2).sum().item() for grad in grads))
    if length > limit:
        for grad in grads:
            grad *= limit / length
    return length
    # END SOLUTION
