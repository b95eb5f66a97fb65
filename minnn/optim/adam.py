"""Adam, from Kingma and Ba, "Adam: A Method for Stochastic Optimization" (2015), Algorithm 1."""

from collections.abc import Iterable

import numpy as np

from minnn.backends.interface import Array
from minnn.optim.optimizer import Optimizer, Rule, check_setting
from minnn.optim.schedules import Schedule
from minnn.tensor import Tensor


def adam(
    weight: Array, grad: Array, m: Array, v: Array,
    lr: float, beta1: float, beta2: float, eps: float, t: float,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """m = beta1 * m + (1 - beta1) * grad         the first moment: a running mean of the gradient
    v = beta2 * v + (1 - beta2) * grad**2      the second moment: a running mean of its square
    m_hat = m / (1 - beta1**t)                 both began at 0, which this corrects at step t
    v_hat = v / (1 - beta2**t)
    weight = weight - lr * m_hat / (sqrt(v_hat) + eps)
    """
    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    m_hat = m / (1 - beta1**t)
    v_hat = v / (1 - beta2**t)
    return weight - lr * m_hat / (np.sqrt(v_hat) + eps), m, v


class Adam(Optimizer):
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

    def _rule(self, lr: float, t: int) -> Rule:
        return Rule(adam, ("m", "v"), (lr, *self.betas, self.eps, t), self.weight_decay)


def adamw(
    weight: Array, grad: Array, m: Array, v: Array,
    lr: float, beta1: float, beta2: float, eps: float, t: float, weight_decay: float,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """weight = weight * (1 - lr * weight_decay), and then Adam's step"""
    return adam(weight * (1 - lr * weight_decay), grad, m, v, lr, beta1, beta2, eps, t)


class AdamW(Adam):
    """Adam, whose ``weight_decay`` shrinks the weight directly (Loshchilov and Hutter, 2019).

    In Adam the decay joins the gradient, so it is divided by ``sqrt(v)`` too.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 1e-2,
    ) -> None:  # fmt: skip
        super().__init__(params, lr, betas, eps, weight_decay)

    def _rule(self, lr: float, t: int) -> Rule:
        return Rule(adamw, ("m", "v"), (lr, *self.betas, self.eps, t, self.weight_decay), 0)
