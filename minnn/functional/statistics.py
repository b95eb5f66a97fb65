"""Spreads, limits and running totals."""

import math

from minnn.functional.algebra import norm
from minnn.functional.arranging import pad
from minnn.functional.elementwise import maximum, minimum, square, where
from minnn.ops import checks
from minnn.ops.checks import Axes
from minnn.tensor import Operand, Tensor, as_tensor, promote


def var(x: Operand, axis: Axes = None, *, keepdims: bool = False, correction: float = 1) -> Tensor:
    """The variance: ``sum((x - mean) ** 2) / (n - correction)``, over the n values of ``axis``.

    As in PyTorch, it divides by n - 1. NumPy's ``var`` is ``correction=0``.
    """
    deviations, count = _deviations(as_tensor(x), axis, correction)
    return square(deviations).sum(axis, keepdims) / count


def std(x: Operand, axis: Axes = None, *, keepdims: bool = False, correction: float = 1) -> Tensor:
    """The standard deviation: the square root of ``var``."""
    deviations, count = _deviations(as_tensor(x), axis, correction)
    return norm(deviations, 2, axis, keepdims) / math.sqrt(count)


def _deviations(x: Tensor, axis: Axes, correction: float) -> tuple[Tensor, float]:
    if isinstance(axis, bool):
        raise TypeError("var, std: the axis comes first; write correction=0 or correction=1")
    count = math.prod(x.shape[each] for each in checks.axes("var, std", axis, x.shape))
    return x - x.mean(axis, keepdims=True), max(0, count - correction)


def clamp(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Raise what is below ``min`` to it, and lower what is above ``max`` to it.

    At a limit that is a number the gradient is 0, as ``relu``'s is at 0.
    """
    if min is None and max is None:
        raise TypeError("clamp: give min=, max= or both")
    x = as_tensor(x)
    if min is not None:
        x = maximum(x, min) if isinstance(min, Tensor) else where(x <= min, min, x)
    if max is not None:
        x = minimum(x, max) if isinstance(max, Tensor) else where(x >= max, max, x)
    return x


def cumsum(x: Operand, axis: int) -> Tensor:
    """The running total along ``axis``: element i is the sum of the elements up to and with i."""
    total: Tensor = promote(x)[0].clone()
    axis, reach = checks.axis("cumsum", axis, total.shape), 1
    # Each element holds the sum of the `reach` elements that end with it. A pass doubles that.
    while reach < total.shape[axis]:
        total = total + pad(total, (0, 0) * (total.ndim - 1 - axis) + (reach, -reach))
        reach *= 2
    return total
