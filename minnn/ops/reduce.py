"""Ops that fold axes away."""

import math

import numpy as np

from minnn.backends.interface import Array, Backend, Shape
from minnn.errors import ShapeError
from minnn.ops import Result, checks
from minnn.ops.checks import Axes
from minnn.ops.layout import inverse


def sum(backend: Backend, x: Array, *, axis: Axes, keepdims: bool) -> Result:
    """y = the sum of x over the axes"""
    shape, axes = x.shape, checks.axes("sum", axis, x.shape)
    total = backend.reduce(np.add, x, axes)
    kept = total.shape
    return _dropping(total, axes, keepdims), [
        lambda grad: backend.broadcast_to(grad.reshape(kept), shape)
    ]


def mean(backend: Backend, x: Array, *, axis: Axes, keepdims: bool) -> Result:
    """y = the sum of x over the axes, divided by the number of its terms"""
    axes = checks.axes("mean", axis, x.shape)
    terms = x.dtype.type(math.prod(x.shape[axis] for axis in axes))
    total, (spread,) = sum(backend, x, axis=axes, keepdims=keepdims)
    return backend.map(np.divide, total, terms), [
        lambda grad: spread(backend.map(np.divide, grad, terms))
    ]


def max(backend: Backend, x: Array, *, axis: Axes, keepdims: bool) -> Result:
    """y = the largest element of x over the axes"""
    return _extreme(backend, np.maximum, x, _filled_axes("max", axis, x.shape), keepdims)


def min(backend: Backend, x: Array, *, axis: Axes, keepdims: bool) -> Result:
    """y = the smallest element of x over the axes"""
    return _extreme(backend, np.minimum, x, _filled_axes("min", axis, x.shape), keepdims)


def argmax(backend: Backend, x: Array, *, axis: Axes, keepdims: bool) -> Result:
    """y = the position of the first largest element of x over the axes"""
    axes = _filled_axes("argmax", axis, x.shape)
    positions = backend.find(np.maximum, _as_rows(x, axes)[0])
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return positions.reshape(kept) if keepdims else positions, ()


def norm(backend: Backend, x: Array, *, axis: Axes, keepdims: bool) -> Result:
    """y = the square root of the sum of x * x over the axes"""
    axes = checks.axes("norm", axis, x.shape)
    y = backend.map(np.sqrt, backend.reduce(np.add, backend.map(np.square, x), axes))

    def for_x(grad: Array) -> Array:
        # The length has no slope at the origin, and 0 there keeps a weight penalty usable.
        scale = backend.map(lambda g, y: np.where(y == 0, 0, g / y), grad.reshape(y.shape), y)
        return backend.map(np.multiply, x, scale)

    return _dropping(y, axes, keepdims), [for_x]


def _extreme(backend: Backend, combine: np.ufunc, x: Array, axes: Shape, keepdims: bool) -> Result:
    def for_x(grad: Array) -> Array:
        rows, order = _as_rows(x, axes)
        winners = backend.find(combine, rows).reshape(-1)
        length = np.int64(rows.shape[-1])
        places = backend.map(
            lambda row, winner, length: row * length + winner,
            backend.positions_like(winners), winners, length,
        )  # fmt: skip
        result = backend.full_like(grad, 0, (x.size,))
        backend.put_rows(result, places, grad.reshape(-1), add=False)
        return result.reshape(x.transpose(order).shape).transpose(inverse(order))

    return _dropping(backend.reduce(combine, x, axes), axes, keepdims), [for_x]


def _as_rows(x: Array, axes: Shape) -> tuple[Array, Shape]:
    """x with ``axes`` merged into one last axis, and the order of axes that this took."""
    others = tuple(axis for axis in range(x.ndim) if axis not in axes)
    length = math.prod(x.shape[axis] for axis in axes)
    order = others + tuple(sorted(axes))
    return x.transpose(order).reshape((*(x.shape[axis] for axis in others), length)), order


def _filled_axes(name: str, axis: Axes, shape: Shape) -> Shape:
    axes = checks.axes(name, axis, shape)
    if any(shape[axis] == 0 for axis in axes):
        raise ShapeError(f"{name}: there is no element to choose along an empty axis of {shape}")
    return axes


def _dropping(x: Array, axes: Shape, keepdims: bool) -> Array:
    if keepdims:
        return x
    return x.reshape(tuple(length for axis, length in enumerate(x.shape) if axis not in axes))
