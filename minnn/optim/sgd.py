"""Stochastic gradient descent. Each rule returns the new weight, and any new state."""

from collections.abc import Iterable

from minnn.backends.interface import Array
from minnn.optim.optimizer import Optimizer, Rule, check_setting
from minnn.optim.schedules import Schedule
from minnn.tensor import Tensor


def sgd(weight: Array, grad: Array, lr: float) -> Array:
    """weight = weight - lr * grad"""
    return weight - lr * grad


def sgd_with_momentum(
    weight: Array, grad: Array, velocity: Array, lr: float, momentum: float
) -> tuple[Array, Array]:
    """velocity = momentum * velocity + grad, and then weight = weight - lr * velocity"""
    velocity = momentum * velocity + grad
    return weight - lr * velocity, velocity


def sgd_with_nesterov(
    weight: Array, grad: Array, velocity: Array, lr: float, momentum: float
) -> tuple[Array, Array]:
    """The same velocity, and then weight = weight - lr * (grad + momentum * velocity)"""
    velocity = momentum * velocity + grad
    return weight - lr * (grad + momentum * velocity), velocity


class SGD(Optimizer):
    """Stochastic gradient descent: ``weight -= lr * grad``.

    ``weight_decay`` first adds ``weight_decay * weight`` to the gradient. With ``momentum``, the
    step follows ``velocity = momentum * velocity + grad`` instead, or with ``nesterov`` the
    look-ahead ``grad + momentum * velocity``.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float | Schedule = 1e-3,
        momentum: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(params, lr)
        self.momentum = check_setting("momentum", momentum, below=1)
        self.weight_decay = check_setting("weight_decay", weight_decay)
        if nesterov and not momentum:
            raise ValueError("SGD: nesterov looks ahead along the momentum; set momentum=0.9 too")
        self.nesterov = nesterov

    def _rule(self, lr: float, t: int) -> Rule:
        if not self.momentum:
            return Rule(sgd, (), (lr,), self.weight_decay)
        formula = sgd_with_nesterov if self.nesterov else sgd_with_momentum
        return Rule(formula, ("velocity",), (lr, self.momentum), self.weight_decay)
