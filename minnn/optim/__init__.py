"""Optimizers, and schedules for their learning rate."""

from minnn.optim.optimizer import Optimizer
from minnn.optim.rules import SGD, Adam
from minnn.optim.schedules import cosine_decay, linear_decay, step_decay

__all__ = ["SGD", "Adam", "Optimizer", "cosine_decay", "linear_decay", "step_decay"]
