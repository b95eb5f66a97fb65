"""Optimizers, and schedules for their learning rate."""

from typing import TYPE_CHECKING

from minnn import habits
from minnn.optim.optimizer import Optimizer
from minnn.optim.rules import SGD, Adam
from minnn.optim.schedules import cosine_decay, linear_decay, step_decay

__all__ = ["SGD", "Adam", "Optimizer", "cosine_decay", "linear_decay", "step_decay"]

if not TYPE_CHECKING:  # a type checker would take every misspelt name for real
    __getattr__ = habits.missing_from(__name__)
