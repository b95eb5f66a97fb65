"""The primitives that a dense network needs, in NumPy. ``../interface.py`` says what each does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.interface import Array, Formula, Shape

#: An overflow gives inf and 0 / 0 gives NaN with no warning, as they do on every other device.
quietly = np.errstate(all="ignore")


@quietly
def map(formula: Formula, *operands: Array) -> Array:
    return np.asarray(formula(*operands))


@quietly
def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    return a @ b if bias is None else a @ b + bias


@quietly
def reduce(combine: np.ufunc, x: Array, axes: Shape) -> Array:
    # A long sum in float32 would lose digits, so floats are added up in float64.
    wide = np.float64 if combine is np.add and x.dtype.kind == "f" else x.dtype
    return np.asarray(combine.reduce(x, axes, dtype=wide, keepdims=True), x.dtype)


@quietly
def softmax(x: Array, axis: int, beta: float, log: bool) -> Array:
    """exp(beta * x) over its sum along ``axis``, or the logarithm of that."""
    # Shifting all the scores changes nothing on paper. With the largest at 0, exp cannot overflow.
    z = beta * (x - reduce(np.maximum if beta >= 0 else np.minimum, x, (axis,)))
    total = reduce(np.add, np.exp(z), (axis,))
    return z - np.log(total) if log else np.exp(z) / total


@quietly
def update(
    formula: Formula, weight: Array, grad: Array, state: Sequence[Array], settings: Sequence[Any]
) -> list[Array]:
    new = formula(weight, grad, *state, *settings)
    return [np.asarray(each) for each in (new if state else [new])]  # no state, so no tuple


def one_hot(labels: Array, classes: int, dtype: np.dtype[Any], error: Exception) -> Array:
    check_range(labels, 0, classes, error)
    return (labels[..., None] == np.arange(classes)).astype(dtype)


def check_range(x: Array, low: int, high: int, error: Exception) -> None:
    if x.size and (x.min() < low or x.max() >= high):
        raise error


def take_rows(x: Array, rows: Array) -> Array:
    return x[rows]


def full_like(x: Array, value: Any, shape: Shape | None = None) -> Array:
    return np.full_like(x, value, shape=shape)


def from_host(values: NDArray[Any], device: str) -> Array:
    return np.asarray(values, order="C")


def to_host(x: Array) -> NDArray[Any]:
    return np.asarray(x)
