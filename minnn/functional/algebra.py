"""Products, reductions and rearrangements."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from minnn.errors import ShapeError
from minnn.ops import checks, layout, reduce
from minnn.ops import matmul as products
from minnn.ops.checks import Axes
from minnn.tensor import Operand, Tensor, apply, as_tensor, deliver, promote


def matmul(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """``a @ b``: (..., M, K) times (..., K, N) gives (..., M, N).

    The leading axes broadcast. A vector counts as a row on the left and as a column on the right.
    """
    return deliver("matmul", apply(products.matmul, *promote(a, b)), out)


def transpose(
    x: Operand, axes: Sequence[int] | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Reorder the axes: axis i of the result is axis ``axes[i]`` of x. By default, reverse them."""
    x = as_tensor(x)
    if axes is None:
        return deliver("transpose", x.T, out)
    order = checks.axes("transpose", axes, x.shape)
    result = apply(layout.transpose, x, axes=axes)
    result = x._piece(result, put_back=lambda piece: transpose(piece, layout.inverse(order)))
    return deliver("transpose", result, out)


def sum(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Add up over ``axis``: one axis, several, or all. ``keepdims`` leaves them with length 1."""
    return as_tensor(x).sum(axis, keepdims)


def mean(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Average over ``axis``."""
    return as_tensor(x).mean(axis, keepdims)


def max(x: Operand, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The largest value over ``axis``. Among equals, the first takes the gradient."""
    return as_tensor(x).max(axis=axis, keepdims=keepdims)


def min(x: Operand, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The smallest value over ``axis``. Among equals, the first takes the gradient."""
    return as_tensor(x).min(axis=axis, keepdims=keepdims)


def argmax(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The position of the first largest value; over several axes, counted row by row."""
    return as_tensor(x).argmax(axis, keepdims)


def norm(x: Operand, p: int = 2, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """``sum(abs(x))`` for p = 1, or ``sqrt(sum(x * x))`` for p = 2."""
    if p not in (1, 2):
        raise ValueError(f"norm: p must be 1 or 2, got {p!r}; write (abs(x) ** p).sum() ** (1 / p)")
    (values,) = promote(x, floats=True)
    if p == 1:
        axes = checks.axes("norm", axis, values.shape)
        return sum(abs(values), axes, keepdims)
    return apply(reduce.norm, values, axis=axis, keepdims=keepdims)


def reshape(x: Operand, shape: int | Sequence[int]) -> Tensor:
    """The same elements, in row-major order, in a new shape. One length may be -1."""
    return as_tensor(x).reshape(shape)


def broadcast_to(x: Operand, shape: int | Sequence[int]) -> Tensor:
    """Repeat x along new leading axes, and along axes of length 1, until it has ``shape``."""
    return apply(layout.broadcast_to, as_tensor(x), shape=shape)


def repeat(x: Operand, repeats: int | Sequence[int] | Tensor, axis: int | None = None) -> Tensor:
    """Repeat each element along ``axis``, by one count or by one count each, as NumPy does.

    Without an axis, x is flattened first.
    """
    x = as_tensor(x)
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = checks.axis("repeat", axis, x.shape)
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    listed = repeats._read().tolist() if isinstance(repeats, Tensor) else repeats
    counts = checks.integers("repeat", "the counts", listed)
    if len(counts) not in (1, length) or any(count < 0 for count in counts):
        raise ShapeError(f"repeat: expected 1 or {length} counts of 0 or more, got {counts}")
    if len(counts) != 1:
        positions = np.repeat(np.arange(length), np.array(counts, np.int64))
        return x[(*layout.along(axis, slice(None))[:-1], positions)]
    columns = x.reshape(math.prod(before) * length, 1, math.prod(after))
    repeated = broadcast_to(columns, (len(columns), counts[0], math.prod(after)))
    return repeated.reshape(*before, length * counts[0], *after)


def concatenate(tensors: Iterable[Operand], axis: int = 0) -> Tensor:
    """Join tensors end to end along ``axis``. Their other lengths must agree."""
    if isinstance(tensors, Tensor):
        raise TypeError("concatenate: pass the tensors in one list, as in concatenate([a, b])")
    given = list(tensors)
    parts: Sequence[Tensor] = [as_tensor(part) for part in given]
    if not parts:
        raise ValueError("concatenate: there are no tensors to join")
    if len({part.dtype for part in parts}) > 1:
        parts = promote(*given)
    return apply(layout.concatenate, *parts, axis=axis)
