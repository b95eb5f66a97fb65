"""Learning rates that fall. A schedule is any function of the number of steps taken so far.

Steps are batches, not epochs: 5 epochs of 469 batches are ``steps=5 * 469``.
"""

import math
from collections.abc import Callable
from functools import partial

from minnn.ops import checks

type Schedule = Callable[[int], float]


def linear_decay(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """A straight line from ``lr`` to ``final`` over ``steps`` steps, and ``final`` from then on."""
    return partial(_linear, lr, checks.count("linear_decay", "steps", steps), final)


def cosine_decay(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """Half a cosine wave from ``lr`` to ``final`` over ``steps`` steps, then ``final``."""
    return partial(_cosine, lr, checks.count("cosine_decay", "steps", steps), final)


def step_decay(lr: float, step_size: int, gamma: float = 0.1) -> Schedule:
    """``lr``, multiplied by ``gamma`` after every ``step_size`` steps."""
    return partial(_stepped, lr, checks.count("step_decay", "step_size", step_size), gamma)


def _linear(lr: float, steps: int, final: float, step: int) -> float:
    return final + (lr - final) * (1 - min(step / steps, 1))


def _cosine(lr: float, steps: int, final: float, step: int) -> float:
    return final + (lr - final) * (1 + math.cos(math.pi * min(step / steps, 1))) / 2


def _stepped(lr: float, step_size: int, gamma: float, step: int) -> float:
    return lr * gamma ** (step // step_size)
