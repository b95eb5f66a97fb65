"""What the losses do beyond a plain mean over rows: sequences, weights and ignored labels."""

import math

from minnn import errors
from minnn.errors import ShapeError
from minnn.functional.algebra import transpose
from minnn.functional.choosing import one_hot
from minnn.functional.elementwise import where
from minnn.ops import checks
from minnn.tensor import Operand, Tensor, as_tensor


def reduced(losses: Tensor, reduction: str, count: Tensor | None = None) -> Tensor:
    """The mean of the losses (over ``count`` terms, if given), their sum, or each of them."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"a loss's reduction is 'mean', 'sum' or 'none', got {reduction!r}")
    if reduction != "mean":
        return losses.sum() if reduction == "sum" else losses
    if count is None:
        return losses.mean()
    # The mean of no terms is NaN. Its gradient must not be, or it would ruin the weights.
    return where(count == 0, math.nan, losses.sum() / where(count == 0, 1, count))


def smoothed(target: Tensor, fraction: float) -> Tensor:
    """Rows of probabilities, with this fraction of each spread evenly over all the classes."""
    fraction = checks.number("cross_entropy", "label_smoothing", fraction)
    if not 0 <= fraction <= 1:
        raise ValueError(f"cross_entropy: label_smoothing is from 0 to 1, got {fraction}")
    return target * (1 - fraction) + fraction / target.shape[1]


def as_rows(name: str, scores: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Scores of shape (N, C, ...) and their targets, with one row for each position."""

    def rows(x: Tensor) -> Tensor:
        return transpose(x, (0, *range(2, x.ndim), 1)).reshape(-1, x.shape[1])

    if target.dtype.kind == "f" and target.shape == scores.shape and name == "cross_entropy":
        return rows(scores), rows(target)
    if target.dtype.kind == "f" or target.shape != scores.shape[:1] + scores.shape[2:]:
        raise errors.not_labels(name, target, scores.shape)
    return rows(scores), target.reshape(-1)


def weighted_nll(
    name: str, log_p: Tensor, target: Tensor,
    weight: Operand | None, ignore_index: int | None, reduction: str, smoothing: float = 0.0,
) -> Tensor:  # fmt: skip
    """``-sum(weight * target * log_p)`` over the classes, at each position, and then reduced."""
    positions, classes = log_p.shape[:1] + log_p.shape[2:], log_p.shape[1]
    log_p, target = as_rows(name, log_p, target)
    if weight is not None and (given := as_tensor(weight).shape) != (classes,):
        raise ShapeError(f"{name}: expected a weight for each of {classes} classes, got {given}")
    weight, count = 1 if weight is None else weight, None
    if target.dtype.kind != "f":
        counted = target == target if ignore_index is None else target != ignore_index
        target = one_hot(where(counted, target, 0), classes).astype(log_p.dtype)
        weight = counted[:, None] * weight
        count = (target * weight).sum()  # the mean is a weighted one
    elif ignore_index is not None and ignore_index >= 0:
        raise ValueError(f"{name}: ignore_index is for labels, but the targets are probabilities")
    target = smoothed(target, smoothing) * weight
    log_p = where((target == 0) & (log_p == -math.inf), 0, log_p)  # 0 * inf would be NaN
    return reduced(-(target * log_p).sum(1).reshape(positions), reduction, count)
