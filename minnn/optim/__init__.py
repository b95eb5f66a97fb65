"""Optimizers, and schedules for their learning rate."""

from minnn.optim.adam import Adam
from minnn.optim.optimizer import Optimizer
from minnn.optim.schedules import cosine_decay, linear_decay, step_decay
from minnn.optim.sgd import SGD

__all__ = ["SGD", "Adam", "Optimizer", "cosine_decay", "linear_decay", "step_decay"]
