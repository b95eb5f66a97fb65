"""Losses. Each returns the mean over the batch.

With ``reduction="sum"`` a loss returns the sum instead, and with ``"none"`` each of its terms.
"""

import warnings

from minnn import errors
from minnn.backends import backend_for
from minnn.errors import ShapeError
from minnn.functional.network import log_softmax
from minnn.functional.weighting import as_rows, reduced, smoothed, weighted_nll
from minnn.ops import Op
from minnn.ops import losses as ops
from minnn.tensor import Operand, Tensor, apply, as_tensor, promote, wrap


def cross_entropy(
    logits: Operand, target: Operand, weight: Operand | None = None, *,
    ignore_index: int | None = None, reduction: str = "mean", label_smoothing: float = 0.0,
) -> Tensor:  # fmt: skip
    """``-log(softmax(logits)[label])``, for raw scores of shape (N, C).

    ``target`` holds integer labels of shape (N,), or probabilities of shape (N, C).
    ``label_smoothing`` is the fraction of each target that is spread evenly over all classes, which
    keeps a network from growing sure of every training example.

    The classes are always on axis 1: sequences have scores (N, C, T) and labels (N, T). ``weight``
    says how much each class counts, and a label equal to ``ignore_index`` does not count at all.
    """
    scores, target = _scores("cross_entropy", logits), as_tensor(target)
    if _last_op(scores) == "softmax":
        _warn_of_double("softmax", "cross_entropy applies softmax itself", "remove the Softmax")
    if weight is not None or ignore_index is not None or reduction != "mean":
        options = weight, ignore_index, reduction, label_smoothing
        return weighted_nll("cross_entropy", log_softmax(scores, 1), target, *options)
    if scores.ndim > 2:
        scores, target = as_rows("cross_entropy", scores, target)
    if target.dtype.kind != "f" or target.shape != scores.shape:
        target = _one_hot("cross_entropy", target, scores)
    if label_smoothing:
        target = smoothed(target, label_smoothing)
    return apply(ops.cross_entropy, *promote(scores, target))


def nll_loss(
    log_probabilities: Operand, target: Operand, weight: Operand | None = None, *,
    ignore_index: int | None = None, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """``-log_probabilities[label]``, for the (N, C) result of ``log_softmax`` and (N,) labels.

    Sequences, ``weight`` and ``ignore_index`` are as in ``cross_entropy``.
    """
    log_p = _scores("nll_loss", log_probabilities)
    if _last_op(log_p) == "softmax":
        _warn_of_double("softmax", "nll_loss expects logarithms", "use LogSoftmax")
    # Looking at the values makes a GPU wait, so do it only if the graph leaves a doubt.
    elif _last_op(log_p) not in ("log_softmax", "log") and log_p.max().item() > 1e-4:
        warnings.warn(
            "nll_loss expects the logarithms of probabilities, which are never above 0, but got "
            "raw scores: pass log_softmax(scores), or use cross_entropy",
            stacklevel=2,
        )
    if log_p.ndim > 2 or weight is not None or ignore_index is not None or reduction != "mean":
        return weighted_nll("nll_loss", log_p, as_tensor(target), weight, ignore_index, reduction)
    return apply(ops.nll_loss, log_p, _one_hot("nll_loss", as_tensor(target), log_p))


def mse_loss(prediction: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """``(prediction - target) ** 2``, for two tensors of one shape."""
    return reduced(_terms(ops.mse_loss, prediction, target), reduction)


def binary_cross_entropy(
    probability: Operand, target: Operand, *, reduction: str = "mean"
) -> Tensor:
    """``-target * log(p) - (1 - target) * log(1 - p)``, for two tensors of one shape in [0, 1].

    As in PyTorch, a logarithm is never below -100, so a sure mistake has a finite loss.
    """
    return reduced(_terms(ops.binary_cross_entropy, probability, target), reduction)


def binary_cross_entropy_with_logits(
    logits: Operand, target: Operand, *, reduction: str = "mean"
) -> Tensor:
    """``binary_cross_entropy(sigmoid(logits), target)``, exact for logits of any size."""
    if _last_op(logits) == "sigmoid":
        _warn_of_double("sigmoid", "this loss applies sigmoid itself", "remove the Sigmoid")
    return reduced(_terms(ops.binary_cross_entropy_with_logits, logits, target), reduction)


def _scores(name: str, given: Operand) -> Tensor:
    scores: Tensor = promote(given, floats=True)[0]
    if scores.ndim < 2 or 0 in scores.shape or scores.shape[1] < 2:
        raise errors.not_class_scores(name, scores.shape)
    return scores


def _one_hot(name: str, labels: Tensor, scores: Tensor) -> Tensor:
    """Each label as a row of probabilities: 1 for its class, and 0 for the others."""
    rows, classes = scores.shape
    if labels.dtype.kind == "f" or labels.shape != (rows,):
        raise errors.not_labels(name, labels, scores.shape)
    array, error = promote(labels)[0]._array, ops.labels_out_of_range(classes)
    return wrap(backend_for(array.device).one_hot(array, classes, scores.dtype, error))


def _last_op(x: Operand) -> str | None:
    return x._node.name if isinstance(x, Tensor) and x._node is not None else None


def _warn_of_double(op: str, reason: str, fix: str) -> None:
    warnings.warn(
        f"{reason}, and its input has just been through {op}. Scores squeezed into [0, 1] can "
        f"never look confident, so the loss will stall: {fix}",
        stacklevel=3,
    )


def _terms(op: Op, prediction: Operand, target: Operand) -> Tensor:
    return apply(op, *paired(op.__name__, prediction, target))


def paired(name: str, prediction: Operand, target: Operand) -> tuple[Tensor, Tensor]:
    got, wanted = promote(prediction, target, floats=True)
    if got.shape != wanted.shape:
        fix = f"write target.reshape{got.shape}"
        if got.size != wanted.size:
            fix = "give each output one target (for labels, see one_hot or cross_entropy)"
        raise ShapeError(
            f"{name}: predictions of shape {got.shape} against targets of shape "
            f"{wanted.shape} would not be compared one to one; {fix}"
        )
    return got, wanted
