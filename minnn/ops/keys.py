"""What stands between the brackets of ``x[...]``, checked and taken apart by NumPy's rules.

Any key means: take a view, by integers and slices, and then perhaps pick from it by arrays.
For ``x[1, ::2, [0, 3]]`` the view is ``x[1, ::2, :]``, and ``[0, 3]`` picks along its axis 1.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from minnn.backends import backend_for
from minnn.backends.interface import Array, Shape
from minnn.dtypes import INT64
from minnn.errors import ShapeError
from minnn.ops.layout import move

ALL = slice(None)


class Key(NamedTuple):
    """A key that fits its tensor, and that nothing its author does later can change."""

    view: tuple[Any, ...]  # integers, slices and None
    arrays: dict[int, Array]  # int64 positions, by the axis of the view that they pick along
    lands_at: int  # the axis of the result at which the arrays' own axes go


def parse(parts: list[Any], shape: Shape) -> Key:
    """Take apart a key whose parts have been through ``own_copy``."""
    view: list[Any] = []
    arrays: dict[int, Array] = {}

    def pick(positions: Array, through: slice | None = ALL) -> None:
        arrays[sum(not isinstance(part, int) for part in view)] = positions
        view.append(through)

    axis = 0
    for part in _without_ellipsis(parts, shape):
        if is_mask(part):
            if part.shape != shape[axis : axis + part.ndim]:
                raise ShapeError(
                    f"index: a mask of shape {part.shape} does not match axes of {shape[axis:]}"
                )
            # How many elements a mask picks decides the result's shape, so the host must read it.
            for positions in np.nonzero(np.atleast_1d(move(part, "cpu"))):
                pick(positions, ALL if part.ndim else None)  # a lone True picks along a new axis
        elif _is_array(part):
            pick(part)
        elif isinstance(part, int) and not -shape[axis] <= part < shape[axis]:
            valid = f"use {-shape[axis]} to {shape[axis] - 1}" if shape[axis] else "it is empty"
            raise IndexError(
                f"index: {part} is out of range for axis {axis} of shape {shape}: {valid}"
            )
        else:
            view.append(part)
        axis += _axes_used(part)
    # With an ellipsis NumPy returns a view even of a single element, rather than a scalar.
    return Key((*view, ...), arrays, min(arrays) if arrays and _side_by_side(parts) else 0)


def own_copy(part: Any) -> Any:
    """One part of a key as None, ``...``, an int, a slice of ints, a mask or int64 positions."""
    if part is None or part is ...:
        return part
    if isinstance(part, slice):
        return _whole_slice(part)
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return int(part)
    on_a_device = getattr(part, "device", "cpu") != "cpu"  # so a tensor's, and never written
    array = part if on_a_device else np.array(part)
    if array.dtype.kind == "b":
        return array
    if array.dtype.kind not in "iu" and array.size:  # to NumPy, an empty list holds floats
        raise IndexError(
            f"index: expected integers, slices or a mask, got {array.dtype} of shape "
            f"{array.shape}; convert positions with astype('int64')"
        )
    return array if array.dtype == INT64 else backend_for(array.device).astype(array, INT64)


def makes_copy(key: tuple[Any, ...]) -> bool:
    """Whether the key picks by positions or by a mask, which gives a copy in every library."""
    return any(is_mask(part) or (_is_array(part) and part.ndim) for part in map(own_copy, key))


def is_mask(part: Any) -> bool:
    return _is_array(part) and part.dtype.kind == "b"


def _is_array(part: Any) -> bool:
    return hasattr(part, "shape")


def _whole_slice(part: slice) -> slice:
    given = part.start, part.stop, part.step
    try:
        start, stop, step = [None if each is None else operator.index(each) for each in given]
    except TypeError:
        written = ":".join("" if each is None else repr(each) for each in given).removesuffix(":")
        raise TypeError(f"index: a slice takes whole numbers, got {written}; use int()") from None
    if step == 0:
        raise ValueError("index: the step of a slice cannot be 0")
    return slice(start, stop, step)


def _axes_used(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if is_mask(part) else 1


def _without_ellipsis(parts: list[Any], shape: Shape) -> list[Any]:
    """The parts with ``...`` replaced by the slices that it stands for."""
    spare = len(shape) - sum(map(_axes_used, parts))
    if spare < 0:
        raise IndexError(f"index: too many indices for a tensor of shape {shape}")
    if sum(part is ... for part in parts) > 1:
        raise IndexError("index: a key can have only one ellipsis (...)")
    return [each for part in parts for each in ([ALL] * spare if part is ... else [part])]


def _side_by_side(parts: list[Any]) -> bool:
    """Picked axes stay where their arrays stood if at most integers stand between those."""
    at = [n for n, part in enumerate(parts) if isinstance(part, int) or _is_array(part)]
    return at[-1] - at[0] == len(at) - 1
