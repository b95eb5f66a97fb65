"""Joining, cutting and shifting tensors. These are made of slices and ``concatenate``."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from minnn.errors import ShapeError
from minnn.functional.algebra import concatenate, transpose
from minnn.functional.creation import full
from minnn.ops import checks
from minnn.ops.checks import Axes
from minnn.ops.layout import along
from minnn.ops.sequences import triangle
from minnn.tensor import Operand, Tensor, apply, as_tensor

#: What ``pad`` can copy into the border, and NumPy's word for each.
_BORDERS: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def swapaxes(x: Operand, first: int, second: int) -> Tensor:
    """Exchange two axes. ``swapaxes(x, -1, -2)`` transposes each matrix of a stack."""
    x = as_tensor(x)
    first, second = (checks.axis("swapaxes", axis, x.shape) for axis in (first, second))
    return transpose(x, [{first: second, second: first}.get(n, n) for n in range(x.ndim)])


def stack(tensors: Iterable[Operand], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis, which stands at ``axis`` in the result."""
    parts = [as_tensor(part) for part in tensors]
    if len(shapes := {part.shape for part in parts}) != 1:
        raise ShapeError(f"stack: expected tensors of one shape, got {sorted(shapes)}")
    axis = checks.axis("stack", axis, (len(parts), *parts[0].shape))
    return concatenate([part[(slice(None),) * axis + (None,)] for part in parts], axis)


def split(x: Operand, size: int | Sequence[int], axis: int = 0) -> tuple[Tensor, ...]:
    """Cut x along ``axis`` into parts of length ``size``, or of each of the lengths listed.

    With one size, the last part may be shorter.
    """
    x = as_tensor(x)
    axis = checks.axis("split", axis, x.shape)
    if isinstance(size, Sequence):
        if sum(size) != x.shape[axis] or min(size, default=0) < 0:
            raise ShapeError(f"split: the lengths {size} do not make up axis {axis} of {x.shape}")
        edges = [0, *itertools.accumulate(size)]
    else:
        edges = [*range(0, x.shape[axis] or 1, checks.count("split", "size", size)), x.shape[axis]]
    return tuple(x[along(axis, slice(*edge))] for edge in itertools.pairwise(edges))


def pad(x: Operand, pad: Sequence[int], mode: str = "constant", value: float = 0) -> Tensor:
    """Add a border. ``pad`` is (before, after) for the last axis, then for the one before it, ...

    A negative width cuts instead. The border holds ``value``, or copies of x if ``mode`` is
    ``"reflect"``, ``"replicate"`` or ``"circular"``.
    """
    x, widths = as_tensor(x), checks.integers("pad", "the widths", pad)
    if len(widths) % 2 or len(widths) > 2 * x.ndim:
        raise ShapeError(f"pad: expected pairs of widths for axes of {x.shape}, got {widths}")
    if mode != "constant" and (mode not in _BORDERS or value or min(widths, default=0) < 0):
        raise ValueError(f"pad: mode is 'constant' or, with no value or cut, one of {[*_BORDERS]}")
    for number, (before, after) in enumerate(itertools.batched(widths, 2, strict=True)):
        axis = x.ndim - 1 - number
        length = x.shape[axis]
        if mode != "constant":
            x = x[(slice(None),) * axis + (np.pad(range(length), (before, after), _BORDERS[mode]),)]
            continue
        shape = checks.new_shape("pad", (*x.shape[:axis], before + length + after))
        padded = full(shape + x.shape[axis + 1 :], value, dtype=x.dtype, device=x.device)
        kept = range(length)[max(0, -before) : max(0, length + after)]
        place = slice(before + kept.start, before + kept.stop) if kept else slice(0)
        padded[along(axis, place)] = x[along(axis, slice(kept.start, kept.stop))]
        x = padded
    return x


def roll(x: Operand, shifts: int | Sequence[int], axis: Axes = None) -> Tensor:
    """Move the elements along each axis. Those that drop off one end come back at the other.

    Without an axis, x is rolled as if it were flat.
    """
    x = as_tensor(x)
    if axis is None:
        return roll(x.reshape(-1), shifts, 0).reshape(x.shape)
    shifts, axes = checks.integers("roll", "shifts", shifts), checks.axes("roll", axis, x.shape)
    if len(shifts) != len(axes):
        raise ShapeError(f"roll: expected one shift for each of the axes {axes}, got {shifts}")
    for shift, each in zip(shifts, axes, strict=True):
        moved = shift % (x.shape[each] or 1)
        x = concatenate(split(x, [x.shape[each] - moved, moved], each)[::-1], each)
    return x


def tril(x: Operand, diagonal: int = 0) -> Tensor:
    """The lower triangle of each matrix: zero where column > row + ``diagonal``."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise ShapeError(f"tril: expected a matrix or a stack of them, got shape {x.shape}")
    return apply(triangle, x, diagonal=checks.integers("tril", "diagonals", diagonal)[0], fill=0)


def triu(x: Operand, diagonal: int = 0) -> Tensor:
    """The upper triangle of each matrix: zero where column < row + ``diagonal``."""
    return swapaxes(tril(swapaxes(x, -1, -2), -diagonal), -1, -2).clone()
