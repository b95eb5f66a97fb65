"""Losses. Each returns one number: the mean over the batch."""

import warnings

from minnn import dtypes
from minnn.errors import ShapeError
from minnn.functional.network import log_softmax
from minnn.ops import Op
from minnn.ops import losses as ops
from minnn.tensor import Operand, Tensor, apply, as_tensor, promote


def cross_entropy(logits: Operand, target: Operand, *, label_smoothing: float = 0.0) -> Tensor:
    """``-log(softmax(logits)[label])``, for raw scores of shape (N, C).

    ``target`` holds integer labels of shape (N,), or probabilities of shape (N, C).
    ``label_smoothing`` is the share of each target that is spread evenly over all classes, which
    keeps a network from growing sure of every training example.
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing is from 0 to 1, got {label_smoothing}")
    scores, target = promote(logits, floats=True)[0], as_tensor(target)
    _warn_after("softmax", scores, "cross_entropy applies softmax itself", "remove the Softmax")
    if scores._array.ndim == 1 and as_tensor(logits).dtype.kind != "f":
        raise ShapeError(
            f"cross_entropy: got integers of shape {scores.shape} for the scores; the model's raw "
            "outputs (rows, classes) come first, without argmax, and the labels second"
        )
    if target._array.dtype.kind == "f" and scores.ndim == 2 and target.shape == scores.shape:
        if label_smoothing:
            target = target * (1 - label_smoothing) + label_smoothing / max(1, scores.shape[1])
        return -(log_softmax(scores) * target).sum(axis=1).mean()
    labels = _labels("cross_entropy", target)
    return apply(ops.cross_entropy, scores, labels, smoothing=label_smoothing)


def nll_loss(log_probabilities: Operand, target: Operand) -> Tensor:
    """``-log_probabilities[label]``, for the (N, C) result of ``log_softmax`` and (N,) labels."""
    _warn_after("softmax", log_probabilities, "nll_loss expects logarithms", "use LogSoftmax")
    labels = _labels("nll_loss", as_tensor(target))
    return apply(ops.nll_loss, *promote(log_probabilities, floats=True), labels)


def mse_loss(prediction: Operand, target: Operand) -> Tensor:
    """``(prediction - target) ** 2``, for two tensors of one shape."""
    return _mean_of(ops.mse_loss, prediction, target)


def binary_cross_entropy(probability: Operand, target: Operand) -> Tensor:
    """``-target * log(p) - (1 - target) * log(1 - p)``, for two tensors of one shape in [0, 1].

    As in PyTorch, a logarithm is never below -100, so a sure mistake has a finite loss.
    """
    return _mean_of(ops.binary_cross_entropy, probability, target)


def binary_cross_entropy_with_logits(logits: Operand, target: Operand) -> Tensor:
    """``binary_cross_entropy(sigmoid(logits), target)``, exact for logits of any size."""
    _warn_after("sigmoid", logits, "this loss applies sigmoid itself", "remove the Sigmoid")
    return _mean_of(ops.binary_cross_entropy_with_logits, logits, target)


def _warn_after(op: str, scores: Operand, reason: str, fix: str) -> None:
    if isinstance(scores, Tensor) and scores._node is not None and scores._node.name == op:
        warnings.warn(
            f"{reason}, and its input has just been through {op}. Scores squeezed into [0, 1] can "
            f"never look confident, so the loss will stall: {fix}",
            stacklevel=3,
        )


def _labels(name: str, target: Tensor) -> Tensor:
    if target._array.dtype is dtypes.INT64:
        return target
    if target.dtype.kind == "f":
        raise TypeError(
            f"{name}: labels must be integers, got {target.dtype} of shape {target.shape}; "
            "convert them with astype('int64'). Probabilities need the shape of the scores"
        )
    return target.astype(dtypes.INT64)


def _mean_of(op: Op, prediction: Operand, target: Operand) -> Tensor:
    got, wanted = promote(prediction, target, floats=True)
    if got.shape != wanted.shape:
        fix = f"write target.reshape{got.shape}"
        if got.size != wanted.size:
            fix = "give each output one target (for labels, see one_hot or cross_entropy)"
        raise ShapeError(
            f"{op.__name__}: predictions of shape {got.shape} against targets of shape "
            f"{wanted.shape} would not be compared one to one; {fix}"
        )
    return apply(op, got, wanted).mean()
