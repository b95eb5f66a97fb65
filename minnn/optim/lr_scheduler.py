"""PyTorch's schedulers, which change ``lr`` whenever you call their ``step``.

minnn's own way is a function as ``lr``: see ``schedules.py``. How far a scheduler has come is kept
in its optimizer, so ``minnn.save(path, model, optimizer)`` saves that too.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

from minnn.optim.optimizer import Optimizer


class _Scheduler:
    """``rule(lr, first_lr, t)`` gives a group's next rate at call number t of ``step``."""

    def __init__(self, optimizer: Optimizer, rule: Callable[[float, float, int], float]) -> None:
        self.optimizer, self._rule, self._number = optimizer, rule, len(optimizer._schedulers)
        if any(map(callable, self.get_last_lr())):
            raise TypeError(f"{type(self).__name__}: lr is a schedule already; make it a number")
        first = optimizer._schedulers[0]["first"] if self._number else self.get_last_lr()
        optimizer._schedulers = [*optimizer._schedulers, {"t": 0, "first": first}]

    @property
    def _state(self) -> dict[str, Any]:
        return self.optimizer._schedulers[self._number]

    def step(self) -> None:
        self._state["t"] += 1
        self._change(self._rule)

    def _change(self, rule: Callable[[float, float, int], float]) -> None:
        for group, first in zip(self.optimizer.param_groups, self._state["first"], strict=True):
            group["lr"] = rule(group["lr"], first, self._state["t"])

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._state) | {"last": self.get_last_lr()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for group, lr in zip(self.optimizer.param_groups, state["last"], strict=True):
            group["lr"] = lr
        self._state.update(copy.deepcopy(state))


class StepLR(_Scheduler):
    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        super().__init__(optimizer, lambda lr, _, t: lr if t % step_size else lr * gamma)


class MultiStepLR(_Scheduler):
    def __init__(self, optimizer: Optimizer, milestones: Sequence[int], gamma: float = 0.1) -> None:
        super().__init__(optimizer, lambda lr, _, t: lr * gamma ** milestones.count(t))
        self._change(self._rule)


class ExponentialLR(_Scheduler):
    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, lambda lr, _, t: lr * gamma)


class LambdaLR(_Scheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: Callable[[int], float]) -> None:
        super().__init__(optimizer, lambda _, first, t: first * lr_lambda(t))
        self._change(self._rule)


class CosineAnnealingLR(_Scheduler):
    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        def rule(lr: float, first: float, t: int) -> float:
            before, now = (1 + math.cos(math.pi * n / T_max) for n in (t - 1, t))
            if t % (2 * T_max) == (T_max + 1) % (2 * T_max):  # the wave has just been at 0
                return lr + (first - eta_min) * now / 2
            return eta_min + (lr - eta_min) * now / before

        super().__init__(optimizer, rule)


class ReduceLROnPlateau(_Scheduler):
    """Lowers the rate once ``step(metric)`` has seen no gain for over ``patience`` calls."""

    def __init__(
        self, optimizer: Optimizer, mode: str = "min", factor: float = 0.1, patience: int = 10,
        threshold: float = 1e-4, *, min_lr: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(optimizer, lambda lr, *_: min(lr, max(lr * factor, min_lr)))
        self.sign, self.patience, self.threshold = {"min": 1, "max": -1}[mode], patience, threshold

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        state, metric = self._state, float(metrics)
        best = state.get("best", self.sign * math.inf)
        state["t"] += 1
        if self.sign * metric < self.sign * best * (1 - self.sign * self.threshold):
            state.update(best=metric, t=0)
        if state["t"] > self.patience:
            self._change(self._rule)
            state["t"] = 0
