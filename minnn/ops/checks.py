"""Checks that several ops share. Each message names the op, what it got, and the fix."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from minnn.backends.interface import Array, Pair, Shape, Window
from minnn.errors import DeviceError, ShapeError

type Axes = int | Sequence[int] | None
type Size2d = int | Sequence[int]


def same_device(name: str, first: str, second: str) -> None:
    if first != second:
        target = second if first == "cpu" else first
        raise DeviceError(
            f"{name}: got tensors on '{first}' and on '{second}'. Move one and keep the result, "
            f"as in x = x.to_device('{target}'); a model moves by model.to_device('{target}')"
        )


def broadcast(name: str, *shapes: Shape) -> Shape:
    """The shape that these broadcast to."""
    if shapes.count(shapes[0]) + (shapes.count(()) if shapes[0] else 0) == len(shapes):
        return shapes[0]
    result = []
    for lengths in itertools.zip_longest(*[shape[::-1] for shape in shapes], fillvalue=1):
        if len(distinct := set(lengths) - {1}) > 1:
            raise ShapeError(
                f"{name}: shapes {' and '.join(map(str, shapes))} do not broadcast: counting from "
                "the last axis, lengths must be equal or 1. Add an axis with x[:, None], or reshape"
            )
        result.append(distinct.pop() if distinct else 1)
    return tuple(result[::-1])


def fits_into(name: str, shape: Shape, target: Shape) -> None:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    if len(shape) > len(target) or any(have not in (1, want) for have, want in pairs):
        raise ShapeError(
            f"{name}: shape {shape} does not broadcast to {target}: counting from the last axis, "
            "each length must be the same or 1"
        )


def integers(name: str, what: str, value: Any) -> Shape:
    """One whole number or several, as a tuple."""
    if type(value) is int:
        return (value,)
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
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    given = integers(name, "axes", axis)
    for each in given:
        if not -ndim <= each < ndim:
            valid = f"use {-ndim} to {ndim - 1}" if ndim else "it has no axes"
            raise ShapeError(f"{name}: axis {each} is out of range for shape {shape}: {valid}")
    result = tuple([each % ndim for each in given])
    if len(set(result)) != len(result):
        raise ShapeError(f"{name}: axes {given} name one axis twice")
    return result


def axis(name: str, axis: int, shape: Shape) -> int:
    if not isinstance(axis, int | np.integer):
        raise TypeError(f"{name}: axis must be one whole number, got {axis!r}")
    return axes(name, axis, shape)[0]


def pair(name: str, what: str, value: Size2d, least: int) -> Pair:
    """One number for both directions, or (down, across)."""
    given = integers(name, what, value)
    if len(given) not in (1, 2) or min(given) < least:
        raise ShapeError(f"{name}: {what} must be a number or a pair, {least} or more, got {value}")
    return given[0], given[-1]


def images(name: str, shape: Shape, window: Window, padding: Pair) -> Shape:
    """The shape after padding, if it is a batch of images that the window fits into."""
    if len(shape) != 4:
        raise ShapeError(
            f"{name}: expected images of shape (N, C, H, W), got {shape}; add a missing batch axis "
            "with x[None] or channel axis with x[:, None], or reshape"
        )
    height, width = shape[2] + 2 * padding[0], shape[3] + 2 * padding[1]
    if window.span(0) > height or window.span(1) > width or 0 in shape[2:]:
        raise ShapeError(
            f"{name}: the kernel covers {window.span(0)}x{window.span(1)} pixels but the padded "
            f"input is only {height}x{width}; use a smaller kernel or more padding"
        )
    return shape[0], shape[1], height, width


def floats(name: str, x: Array) -> None:
    if x.dtype.kind != "f":
        raise TypeError(
            f"{name}: expected floats, got {x.dtype}. Convert with x.astype('float32'), "
            "and divide pixels by 255"
        )
