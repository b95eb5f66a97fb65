"""Optimizers, and schedules for their learning rate."""

from minnn.optim import lr_scheduler as lr_scheduler
from minnn.optim.adam import Adam, AdamW
from minnn.optim.optimizer import Optimizer
from minnn.optim.rmsprop import Adadelta, RMSprop
from minnn.optim.schedules import cosine_decay, linear_decay, step_decay
from minnn.optim.sgd import SGD

__all__ = [
    "SGD", "Adadelta", "Adam", "AdamW", "Optimizer", "RMSprop", "cosine_decay", "linear_decay",
    "step_decay",
]  # fmt: skip
