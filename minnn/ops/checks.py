"""Checks that several ops share. Each message names the op, what it got, and the fix."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from minnn import errors
from minnn.backends.interface import Array, Shape
from minnn.errors import ShapeError

type Axes = int | Sequence[int] | None


def same_device(name: str, first: str, *others: str) -> str:
    """The one device that all of these are."""
    for second in others:
        if first != second:
            raise errors.mixed_devices(name, first, second)
    return first


def broadcast(name: str, *shapes: Shape) -> Shape:
    """The shape that these broadcast to."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise errors.no_broadcast(name, shapes) from None


def fits_into(name: str, shape: Shape, target: Shape) -> None:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    if len(shape) > len(target) or any(have not in (1, want) for have, want in pairs):
        raise ShapeError(
            f"{name}: shape {shape} does not broadcast to {target}: counting from the last axis, "
            "each length must be the same or 1"
        )


def integers(name: str, what: str, value: Any) -> Shape:
    """One whole number or several, as a tuple."""
    try:
        items = value if isinstance(value, (tuple, list)) or np.ndim(value) else (value,)
        return tuple(map(operator.index, items))
    except TypeError:
        raise TypeError(f"{name}: {what} must be whole numbers, got {value!r}") from None


def count(name: str, what: str, value: Any, least: int = 1) -> int:
    """One whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name}: {what} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name}: {what} must be at least {least}, got {value}")
    return int(value)


def number(name: str, what: str, value: Any) -> float:
    """A setting. A trainable tensor is refused, since it would get no gradient."""
    if getattr(value, "requires_grad", False):
        raise errors.trained_setting(name, what)
    return float(value)


def new_shape(name: str, value: Any) -> Shape:
    shape = integers(name, "the shape", value)
    if any(length < 0 for length in shape):
        raise ShapeError(f"{name}: lengths cannot be negative, got {shape}")
    return shape


def axes(name: str, axis: Axes, shape: Shape) -> Shape:
    """The axes counted from 0, in the order given. None means all of them."""
    ndim = len(shape)
    if axis is None:
        return tuple(range(ndim))
    given = integers(name, "axes", axis)
    for each in given:
        if not -ndim <= each < ndim:
            valid = f"use {-ndim} to {ndim - 1}" if ndim else "it has no axes"
            raise ShapeError(f"{name}: axis {each} is out of range for shape {shape}: {valid}")
    result = tuple(each % ndim for each in given)
    if len(set(result)) != len(result):
        raise ShapeError(f"{name}: axes {given} name one axis twice")
    return result


def axis(name: str, axis: int, shape: Shape) -> int:
    if not isinstance(axis, int | np.integer):
        raise TypeError(f"{name}: axis must be one whole number, got {axis!r}")
    return axes(name, axis, shape)[0]


def floats(name: str, x: Array) -> None:
    if x.dtype.kind != "f":
        raise TypeError(
            f"{name}: expected floats, got {x.dtype}. Convert with x.astype('float32'), "
            "and divide pixels by 255"
        )
