"""4a. RMSProp.

This optimizer divides each weight's step by the recent size of that weight's gradient:

    average = alpha * average + (1 - alpha) * grad ** 2        (it starts at 0)
    weight  = weight - lr * grad / (sqrt(average) + eps)
"""

from collections.abc import Iterable

import minnn
from minnn import Tensor, optim


class RMSProp(optim.Optimizer):
    """The base class gives you ``self.params``, ``zero_grad()`` and ``self.rate``, the lr."""

    def __init__(
        self, params: Iterable[Tensor], lr: float, alpha: float = 0.99, eps: float = 1e-8
    ) -> None:
        super().__init__(params, lr)
        self.alpha, self.eps = alpha, eps
        # BEGIN SOLUTION
        self.averages = {weight: minnn.zeros_like(weight) for weight in self.params}
        # END SOLUTION

    def step(self) -> None:
        """Update each parameter that has a gradient, and leave the others alone."""
        # BEGIN SOLUTION
        with minnn.no_grad():
            for weight in self.params:
                if weight.grad is None:
                    continue
                average = self.alpha * self.averages[weight] + (1 - self.alpha) * weight.grad**2
                self.averages[weight] = average
                weight -= self.rate * weight.grad / (minnn.sqrt(average) + self.eps)
        # END SOLUTION
        self.steps += 1  # a schedule for the learning rate reads this
