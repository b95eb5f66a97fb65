"""Training a model, and measuring it."""

from minnn.training.loop import History, fit
from minnn.training.measure import Evaluation, evaluate, predict

__all__ = ["Evaluation", "History", "evaluate", "fit", "predict"]
