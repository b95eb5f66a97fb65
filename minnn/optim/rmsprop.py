"""Two forerunners of Adam. They too divide a gradient by the root of its running mean square."""

from collections.abc import Iterable

import numpy as np

from minnn.backends.interface import Array
from minnn.optim.optimizer import Optimizer, Rule, check_setting
from minnn.optim.schedules import Schedule
from minnn.tensor import Tensor


def rmsprop(
    weight: Array, grad: Array, v: Array, velocity: Array,
    lr: float, alpha: float, eps: float, momentum: float,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """v = alpha * v + (1 - alpha) * grad**2, and then SGD along grad / (sqrt(v) + eps)"""
    v = alpha * v + (1 - alpha) * grad**2
    velocity = momentum * velocity + grad / (np.sqrt(v) + eps)
    return weight - lr * velocity, v, velocity


def adadelta(
    weight: Array, grad: Array, v: Array, u: Array, lr: float, rho: float, eps: float
) -> tuple[Array, Array, Array]:
    """v and u are running means of the squares of the gradient and of the step."""
    v = rho * v + (1 - rho) * grad**2
    step = np.sqrt(u + eps) / np.sqrt(v + eps) * grad
    return weight - lr * step, v, rho * u + (1 - rho) * step**2


class RMSprop(Optimizer):
    """Steps of ``lr * grad / (sqrt(v) + eps)``, where v averages grad squared.

    The average forgets at the rate ``alpha``. ``weight_decay`` and ``momentum`` are as in SGD.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float | Schedule = 1e-2, alpha: float = 0.99,
        eps: float = 1e-8, weight_decay: float = 0, momentum: float = 0,
    ) -> None:  # fmt: skip
        super().__init__(params, lr)
        self.alpha, self.eps = check_setting("alpha", alpha, below=1), check_setting("eps", eps)
        self.weight_decay = check_setting("weight_decay", weight_decay)
        self.momentum = check_setting("momentum", momentum, below=1)

    def _rule(self, lr: float, t: int) -> Rule:
        settings = lr, self.alpha, self.eps, self.momentum
        return Rule(rmsprop, ("v", "velocity"), settings, self.weight_decay)


class Adadelta(Optimizer):
    """Zeiler's rule (2012): steps of ``lr * grad * sqrt(u + eps) / sqrt(v + eps)``.

    v averages the squares of the gradients, and u those of the steps, at the rate ``rho``.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float | Schedule = 1.0, rho: float = 0.9,
        eps: float = 1e-6, weight_decay: float = 0,
    ) -> None:  # fmt: skip
        super().__init__(params, lr)
        self.rho, self.eps = check_setting("rho", rho, below=1), check_setting("eps", eps)
        self.weight_decay = check_setting("weight_decay", weight_decay)

    def _rule(self, lr: float, t: int) -> Rule:
        return Rule(adadelta, ("v", "u"), (lr, self.rho, self.eps), self.weight_decay)
