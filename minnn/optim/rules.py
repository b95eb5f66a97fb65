"""SGD and Adam. Each rule is one NumPy function: the CPU calls it, the GPU traces it.

A rule updates its own state in place, and writes the next weights into ``new``, which until then
holds its intermediate results. A setting that is None is switched off, and costs nothing.
"""

import math
from collections.abc import Iterable

import numpy as np

from minnn.backends.interface import Array
from minnn.habits import OptimizerHabits
from minnn.optim.optimizer import Optimizer, Rule, check_setting
from minnn.optim.schedules import Schedule
from minnn.tensor import Tensor


class SGD(Optimizer, OptimizerHabits):
    """Stochastic gradient descent: ``weight -= lr * grad``.

    ``weight_decay`` first adds ``weight_decay * weight`` to the gradient. With ``momentum``, the
    step follows ``velocity = momentum * velocity + grad`` instead, or with ``nesterov`` the
    look-ahead ``grad + momentum * velocity``.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float | Schedule,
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

    def _rule(self, lr: float, update: int) -> Rule:
        decay = self.weight_decay or None
        if not self.momentum:
            return Rule(sgd, (), (lr, decay))
        lookahead = self.momentum if self.nesterov else None
        return Rule(sgd_with_momentum, ("velocity",), (lr, decay, self.momentum, lookahead))


def sgd(new: Array, weight: Array, grad: Array, lr: Array, decay: Array | None) -> None:
    _descend(new, weight, lr, _decayed(grad, weight, decay))


def sgd_with_momentum(
    new: Array, weight: Array, grad: Array, velocity: Array,
    lr: Array, decay: Array | None, momentum: Array, lookahead: Array | None,
) -> None:  # fmt: skip
    grad = _decayed(grad, weight, decay)
    velocity *= momentum
    velocity += grad
    direction = velocity
    if lookahead is not None:
        direction = np.add(grad, np.multiply(lookahead, velocity, out=new), out=new)
    _descend(new, weight, lr, direction)


class Adam(Optimizer, OptimizerHabits):
    """Steps of ``lr * m / (sqrt(v) + eps)``, where m and v average grad and grad squared.

    The averages forget at the rates ``betas``, and are corrected for having started at zero.
    ``weight_decay`` first adds ``weight_decay * weight`` to the gradient.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(params, lr)
        first, second = betas
        self.betas = check_setting("betas", first, below=1), check_setting("betas", second, below=1)
        if not eps > 0:
            raise ValueError(f"Adam: eps keeps 0 / 0 away, so it must be above 0, got {eps}")
        self.eps, self.weight_decay = eps, check_setting("weight_decay", weight_decay)

    def _rule(self, lr: float, update: int) -> Rule:
        # The state holds fading *sums*. Dividing a sum by the total weight of its terms makes it
        # the average, and doing that to the two scalars saves passes over the arrays.
        first, second = ((1 - beta**update) / (1 - beta) for beta in self.betas)
        rate, eps = lr * math.sqrt(second) / first, self.eps * math.sqrt(second)
        return Rule(adam, ("grads", "squares"), (rate, self.weight_decay or None, *self.betas, eps))


def adam(
    new: Array, weight: Array, grad: Array, grads: Array, squares: Array,
    rate: Array, decay: Array | None, beta1: Array, beta2: Array, eps: Array,
) -> None:  # fmt: skip
    grad = _decayed(grad, weight, decay)
    grads *= beta1
    grads += grad
    squares *= beta2
    squares += np.square(grad, out=new)
    spread = np.add(np.sqrt(squares, out=new), eps, out=new)
    _descend(new, weight, rate, np.divide(grads, spread, out=new))


def _descend(new: Array, weight: Array, lr: Array, direction: Array) -> None:
    """new = weight - lr * direction"""
    np.subtract(weight, np.multiply(lr, direction, out=new), out=new)


def _decayed(grad: Array, weight: Array, decay: Array | None) -> Array:
    return grad if decay is None else grad + decay * weight
