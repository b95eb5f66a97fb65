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

    accuracy: float | None  #: The fraction of rows classified correctly; None for regression.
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
    when y holds only 0 and 1. One output means "yes" above 0 if it is a logit, and above 0.5 if it
    is a probability. The loss or the last layer must say which it is.

    For sequences, with outputs (N, C, T) and labels (N, T), the accuracy is over all positions.
    It leaves out the ``ignore_index`` of a loss such as ``nn.CrossEntropyLoss(ignore_index=-1)``.
    """
    return measure(model, *same_rows("evaluate", x, y), loss=loss, insist=True)


def measure(
    model: nn.Layer, x: Tensor, y: Tensor, *, loss: Loss | None, insist: bool
) -> Evaluation:
    """Unless told to ``insist``, this gives no accuracy where the threshold is in doubt."""
    if not len(x):
        raise ValueError("evaluate: there are no rows")
    outputs = predict(model, x)
    with no_grad():
        value = None if loss is None else float(checked_loss(loss)(outputs, y))
    scores, targets = outputs._read(), y._read()
    if not scores.size == targets.size == len(targets):
        return Evaluation(_accuracy_among_classes(loss, scores, targets), value)
    if not np.isin(targets, (0, 1)).all():
        return Evaluation(None, value)
    if (limit := threshold(model, loss)) is not None:
        right = ((scores.ravel() > limit) == targets.ravel()) & ~np.isnan(scores.ravel())
        return Evaluation(float(np.mean(right)), value)
    if not insist:
        return Evaluation(None, value)
    raise ValueError(
        "evaluate: this model's one output may be a logit or a probability. Say which with "
        "loss=minnn.binary_cross_entropy_with_logits, or loss=minnn.binary_cross_entropy"
    )


def threshold(model: nn.Layer, loss: Loss | None = None) -> float | None:
    """Above what a single output says "yes": 0 for a logit, 0.5 for a probability."""
    if _is(loss, nn.BCEWithLogitsLoss, losses.binary_cross_entropy_with_logits):
        return 0.0
    if _is(loss, nn.BCELoss, losses.binary_cross_entropy) or _is(loss, nn.MSELoss, losses.mse_loss):
        return 0.5
    while type(model).forward is nn.Sequential.forward and isinstance(model, nn.Sequential):
        reshaping = (nn.Flatten, nn.Dropout)
        model = next((x for x in reversed(model.layers) if type(x) not in reshaping), nn.Layer())
    return {nn.Linear.forward: 0.0, nn.Sigmoid.forward: 0.5}.get(type(model).forward)


@contextmanager
def mode(model: nn.Layer, training: bool) -> Iterator[None]:
    """Switch the model's mode for a block, then give each layer its own mode back.

    A layer in evaluation mode inside a model that is training was frozen on purpose, and stays so.
    """
    if not isinstance(model, nn.Layer):
        raise TypeError(f"expected a model such as nn.Sequential(...), got {type(model).__name__}")
    before = [(layer, layer.training) for layer in model._layers()]
    frozen = [layer for layer, was_training in before if model.training and not was_training]
    try:
        model.train(training)
        for layer in frozen:
            layer.training = False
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


def _accuracy_among_classes(
    loss: Loss | None, outputs: NDArray[Any], y: NDArray[Any]
) -> float | None:
    if outputs.ndim > 2 and y.dtype.kind != "f" and y.shape[1:] == outputs.shape[2:]:
        own = loss in (None, losses.cross_entropy, losses.nll_loss) or hasattr(loss, "ignore_index")
        if outputs.shape[1] == 1 or (y.shape == outputs.shape[:-1] and not own):
            return None  # the user's loss may look for the classes on the last axis
        outputs, y = np.moveaxis(outputs, 1, -1).reshape(y.size, -1), y.ravel()
    rows = len(y)
    if outputs.ndim != 2:
        return None
    if y.size == rows:
        labels = y.ravel()
        if (labels != np.round(labels.astype(np.float64))).any():
            return None
        counted = labels != getattr(loss, "ignore_index", None)
        labels, outputs = labels[counted], outputs[counted]
        if not labels.size or labels.min() < 0 or labels.max() >= outputs.shape[1]:
            if loss is not None:  # it has taken these labels, so it skips them in some way
                return None
            raise labels_out_of_range(outputs.shape[1])
    elif y.shape == outputs.shape and (
        _is(loss, nn.CrossEntropyLoss, losses.cross_entropy)
        or (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all())
    ):
        labels = y.argmax(axis=1)
    else:
        return None
    return float(np.mean((outputs.argmax(axis=1) == labels) & ~np.isnan(outputs).any(axis=1)))
