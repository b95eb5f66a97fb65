"""Ops that move, copy or rearrange elements without computing new ones."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minnn.backends import backend_for
from minnn.backends.interface import Array, Backend, Gradient
from minnn.errors import ShapeError
from minnn.ops import Result, checks, unchanged
from minnn.ops.checks import Axes


def move(x: Array, device: str) -> Array:
    """The same values on ``device``. An array never changes, so one that is there is shared."""
    if x.device == device:
        return x
    return backend_for(device).from_host(backend_for(x.device).to_host(x), device)


def to_device(backend: Backend, x: Array, *, device: str) -> Result:
    """y = x, on another device"""
    origin = x.device
    return move(x, device), [lambda grad: move(grad, origin)]


def clone(backend: Backend, x: Array) -> Result:
    """y = x"""
    return x, [unchanged]


def fill(backend: Backend, x: Array, *, value: Any) -> Result:
    """y = one value everywhere"""
    return backend.full_like(x, value), [lambda grad: backend.full_like(grad, 0)]


def astype(backend: Backend, x: Array, *, dtype: np.dtype[Any]) -> Result:
    """y = x, in another type"""
    original = x.dtype
    if dtype == original:
        return x, [unchanged]
    y = backend.astype(x, dtype)
    return y, [lambda grad: backend.astype(grad, original)] if dtype.kind == "f" else ()


def reshape(backend: Backend, x: Array, *, shape: Any) -> Result:
    """y = the elements of x, in row-major order, in a new shape"""
    original, asked = x.shape, checks.integers("reshape", "the shape", shape)
    known = math.prod(length for length in asked if length != -1)
    shape = tuple(x.size // known if length == -1 and known else length for length in asked)
    if asked.count(-1) > 1 or min(shape, default=0) < 0 or math.prod(shape) != x.size:
        raise ShapeError(
            f"reshape: shape {original} has {x.size} elements, which do not make {asked}; "
            "the lengths must multiply to that number, and at most one may be -1"
        )
    return x.reshape(shape), [lambda grad: grad.reshape(original)]


def transpose(backend: Backend, x: Array, *, axes: Axes) -> Result:
    """y = x with its axes in another order: axis i of y is axis axes[i] of x"""
    order = checks.axes("transpose", axes, x.shape)[:: -1 if axes is None else 1]
    if len(order) != x.ndim:
        raise ShapeError(f"transpose: list all {x.ndim} axes of shape {x.shape}, got {axes}")
    return x.transpose(order), [lambda grad: grad.transpose(inverse(order))]


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    """The order of axes that undoes ``order``."""
    return tuple(order.index(axis) for axis in range(len(order)))


def broadcast_to(backend: Backend, x: Array, *, shape: Any) -> Result:
    """y = x, repeated along new axes and along axes of length 1"""
    shape = checks.new_shape("broadcast_to", shape)
    checks.fits_into("broadcast_to", x.shape, shape)
    return backend.broadcast_to(x, shape), [unchanged]


def concatenate(backend: Backend, *parts: Array, axis: int) -> Result:
    """y = the parts, end to end along an axis"""
    first = parts[0].shape
    axis = checks.axis("concatenate", axis, first)
    for part in parts:
        if part.ndim != len(first) or _resized(part.shape, axis, first[axis]) != first:
            raise ShapeError(
                f"concatenate: shapes {first} and {part.shape} may differ only along axis {axis}"
            )
    edges = [0, *itertools.accumulate(part.shape[axis] for part in parts)]
    places = [along(axis, slice(*edge)) for edge in itertools.pairwise(edges)]
    y = backend.empty_like(parts[0], _resized(first, axis, edges[-1]))
    for place, part in zip(places, parts, strict=True):
        backend.copy_into(y[place], part)
    return y, [_picking(place) for place in places]


def _picking(place: tuple[slice, ...]) -> Gradient:
    return lambda grad: grad[place]


def along(axis: int, part: slice) -> tuple[slice, ...]:
    """The key that takes ``part`` of one axis and all of the others."""
    return (slice(None),) * axis + (part,)


def _resized(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def embed(backend: Backend, x: Array, shape: tuple[int, ...], key: tuple[Any, ...]) -> Array:
    """Zeros of ``shape``, with ``x`` at the slices ``key``: padding, and a slice's gradient."""
    result = backend.full_like(x, 0, shape)
    backend.copy_into(result[key], x)
    return result
