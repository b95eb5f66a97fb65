"""Running a trained model: its outputs, its loss and its accuracy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn import nn
from minnn.autograd import no_grad
from minnn.data.batching import batches, same_rows
from minnn.functional import losses
from minnn.functional.algebra import concatenate
from minnn.ops.losses import labels_out_of_range
from minnn.tensor import Operand, Tensor, as_tensor

type Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Evaluation:
    """What ``evaluate`` returns."""

    accuracy: float | None  #: The share of rows classified correctly; None for regression.
    loss: float | None  #: The mean loss over all rows; None if no loss was given.


def predict(model: nn.Layer, x: Operand, *, batch_size: int = 256) -> Tensor:
    """The model's raw outputs for all rows of x, on the device where both are.

    They are computed in batches, in evaluation mode and without a graph.
    """
    with mode(model, training=False), no_grad():
        outputs = [model(rows) for (rows,) in batches(x, batch_size=batch_size)]
        return concatenate(outputs or [model(as_tensor(x))])


def evaluate(model: nn.Layer, x: Operand, y: Operand, *, loss: Loss | None = None) -> Evaluation:
    """The model's accuracy on (x, y), and its loss if one is given.

    There is an accuracy when y holds labels or one-hot rows, and for a model with one output
    when y holds only 0 and 1.
    """
    x, y = same_rows("evaluate", x, y)
    if not len(x):
        raise ValueError("evaluate: there are no rows")
    outputs = predict(model, x)
    with no_grad():
        value = None if loss is None else float(checked_loss(loss)(outputs, y))
    return Evaluation(_accuracy(model, loss, outputs._read(), y._read()), value)


@contextmanager
def mode(model: nn.Layer, training: bool) -> Iterator[None]:
    """Switch the model's mode for a block, then give each layer its own mode back."""
    if not isinstance(model, nn.Layer):
        raise TypeError(f"expected a model such as nn.Sequential(...), got {type(model).__name__}")
    before = [(layer, layer.training) for layer in model._layers()]
    if any(was_training != training for _, was_training in before):
        model.train(training)
    try:
        yield
    finally:
        for layer, was_training in before:
            layer.training = was_training


def checked_loss(loss: Loss) -> Loss:
    if isinstance(loss, type):
        raise TypeError(f"loss: write {loss.__name__}(), with the brackets")
    if not callable(loss):
        raise TypeError(f"loss: expected a function such as minnn.cross_entropy, got {loss!r}")
    return loss


def _is(loss: Loss | None, layer: type, function: Loss) -> bool:
    return isinstance(loss, layer) or loss is function


def _accuracy(
    model: nn.Layer, loss: Loss | None, outputs: NDArray[Any], y: NDArray[Any]
) -> float | None:
    rows = len(y)
    if outputs.size == y.size == rows:
        if not np.isin(y, (0, 1)).all():
            return None
        guesses = outputs.ravel() > (0.5 if _are_probabilities(model, loss, outputs) else 0)
        return float(np.mean((guesses == y.ravel()) & ~np.isnan(outputs.ravel())))
    if outputs.ndim != 2:
        return None
    if y.size == rows:
        labels = y.ravel()
        if (labels != np.round(labels.astype(np.float64))).any():
            return None
        if labels.min() < 0 or labels.max() >= outputs.shape[1]:
            raise labels_out_of_range(outputs.shape[1])
    elif y.shape == outputs.shape and (
        _is(loss, nn.CrossEntropyLoss, losses.cross_entropy)
        or (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all())
    ):
        labels = y.argmax(axis=1)
    else:
        return None
    return float(np.mean((outputs.argmax(axis=1) == labels) & ~np.isnan(outputs).any(axis=1)))


def _are_probabilities(model: nn.Layer, loss: Loss | None, outputs: NDArray[Any]) -> bool:
    """Whether a single output says "yes" above 0.5, or above 0 as a logit does."""
    if _is(loss, nn.BCEWithLogitsLoss, losses.binary_cross_entropy_with_logits):
        return False
    if _is(loss, nn.BCELoss, losses.binary_cross_entropy) or _is(loss, nn.MSELoss, losses.mse_loss):
        return True
    while isinstance(model, nn.Sequential) and len(model):
        model = model[-1]
    return not isinstance(model, nn.Linear) and not ((outputs < 0) | (outputs > 1)).any()
