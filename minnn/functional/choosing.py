"""Choosing elements by their position, by their rank, or at random.

``sort``, ``topk`` and ``multinomial`` find their positions on the host. They work on every device,
but they make a GPU wait, and a step that calls one cannot be replayed.
"""

from typing import Any, NamedTuple

import numpy as np

from minnn import randomness
from minnn.backends import backend_for
from minnn.dtypes import FLOAT32
from minnn.errors import ShapeError
from minnn.ops import checks
from minnn.ops.layout import along
from minnn.ops.losses import labels_out_of_range
from minnn.tensor import Operand, Tensor, as_tensor, wrap


class Ranked(NamedTuple):
    """Values in order, and the position that each of them had."""

    values: Tensor
    indices: Tensor


def one_hot(labels: Operand, num_classes: int | None = None) -> Tensor:
    """Labels of shape (...) as float32 rows (..., num_classes), with a 1 at each label.

    Without ``num_classes``, the largest label decides.
    """
    labels = as_tensor(labels)
    if labels.dtype.kind == "f":
        raise TypeError(f"one_hot: labels are integers, got {labels.dtype}; use astype('int64')")
    labels = labels.astype("int64")
    classes = max(1, int(labels.max()) + 1) if num_classes is None else num_classes
    classes = checks.count("one_hot", "num_classes", classes)
    error = labels_out_of_range(classes)
    return wrap(backend_for(labels.device).one_hot(labels._array, classes, FLOAT32, error))


def gather(x: Operand, axis: int, index: Operand) -> Tensor:
    """Pick along ``axis``. For axis 1 of a matrix, ``result[i, j] = x[i, index[i, j]]``."""
    x = as_tensor(x)
    return x[key_along("gather", x, axis, as_tensor(index))]


def key_along(name: str, x: Tensor, axis: int, index: Tensor) -> tuple[Any, ...]:
    """The key that takes ``index`` along one axis, and each element's own place along the rest."""
    axis = checks.axis(name, axis, x.shape)
    if index.ndim != x.ndim or index.dtype.kind not in "iu":
        raise ShapeError(
            f"{name}: shape {x.shape} needs an index of integers with {x.ndim} axes, got "
            f"{index.dtype} of shape {index.shape}; add an axis with index[:, None]"
        )
    error = IndexError(f"{name}: an index is out of range: use 0 to {x.shape[axis] - 1}")
    backend_for(index.device).check_range(index._array, 0, x.shape[axis], error)
    key: list[Any] = list(np.indices(index.shape, sparse=True))
    key[axis] = index
    return tuple(key)


def sort(x: Operand, axis: int = -1, descending: bool = False) -> Ranked:
    """The pair ``(values, indices)`` along ``axis``. Equals keep their order. NaN is largest."""
    x = as_tensor(x)
    return topk(x, x.shape[checks.axis("sort", axis, x.shape)], axis, largest=descending)


def topk(x: Operand, k: int, axis: int = -1, largest: bool = True, sorted: bool = True) -> Ranked:
    """The pair ``(values, indices)`` of the k largest along ``axis``, the largest first."""
    x = as_tensor(x)
    axis = checks.axis("topk", axis, x.shape)
    if checks.count("topk", "k", k, least=0) > x.shape[axis]:
        raise ShapeError(f"topk: axis {axis} of shape {x.shape} does not have {k} elements")
    if largest:  # sorting from the far end, and reading that backwards, keeps equals in order
        order = x.shape[axis] - 1 - np.flip(np.flip(x._read(), axis).argsort(axis, "stable"), axis)
    else:
        order = x._read().argsort(axis, "stable")
    indices = Tensor(order[along(axis, slice(k))], device=x.device)
    return Ranked(gather(x, axis, indices), indices)


def multinomial(weights: Operand, num_samples: int, replacement: bool = False) -> Tensor:
    """Draw positions from a vector, or from each row, in proportion to the weights there.

    Weights of shape (..., C) give (..., num_samples). Without ``replacement``, none comes twice.
    """
    weights, count = as_tensor(weights), checks.count("multinomial", "num_samples", num_samples)
    if weights.ndim not in (1, 2):
        raise ShapeError(f"multinomial: expected a vector or a matrix, got shape {weights.shape}")
    rows, needed = np.atleast_2d(weights._read()).astype(np.float64), 1 if replacement else count
    if not (np.isfinite(rows) & (rows >= 0)).all() or ((rows > 0).sum(1) < needed).any():
        raise ValueError(
            f"multinomial: weights must be finite and 0 or more, with {needed} above 0 in each "
            "row. For raw scores, take their softmax first"
        )
    choice = randomness.stream().generator.choice
    drawn = [choice(len(row), count, replacement, row / row.sum()) for row in rows]
    return Tensor(np.reshape(drawn, (*weights.shape[:-1], count)), "int64", weights.device)
