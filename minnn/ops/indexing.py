"""Reading and assigning by index, with NumPy's rules.

Integers and slices only choose a view. Index arrays are reduced to one case: move the axes that
they index to the front, flatten those into rows, and take or put whole rows.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minnn.backends import backend_for
from minnn.backends.interface import Array, Backend, Shape
from minnn.errors import ShapeError
from minnn.ops import Result, checks
from minnn.ops.layout import embed, inverse, move

Key = tuple[Any, ...]


def index(backend: Backend, x: Array, *, key: Key) -> Result:
    """y = x[key]"""
    shape = x.shape
    if _is_plain(key):
        key = _as_view(key)
        return x[key], [lambda grad: embed(backend, grad, shape, key)]
    picked = _Picked(backend, x, key)

    def for_x(grad: Array) -> Array:
        total = backend.full_like(grad, 0, picked.table_shape)
        backend.put_rows(total, picked.rows, picked.to_rows(grad), add=True)
        part = picked.from_table(total)
        return (
            part
            if part.shape == shape and picked.whole
            else embed(backend, part, shape, picked.view)
        )

    return picked.read(x), [for_x]


def assign(backend: Backend, x: Array, value: Array, *, key: Key) -> Result:
    """y = a copy of x, with y[key] = value"""
    if len(key) == 1 and _is_mask(key[0]) and key[0].shape == x.shape and value.shape == ():
        mask = move(key[0], x.device)
        y = backend.map(lambda mask, value, x: np.where(mask, value, x), mask, value, x)
        return y, (
            lambda grad: backend.map(lambda mask, g: np.where(mask, 0, g), mask, grad),
            lambda grad: backend.map(lambda mask, g: np.where(mask, g, 0), mask, grad),
        )
    picked = None if _is_plain(key) else _Picked(backend, x, key)
    view = _as_view(key) if picked is None else picked.view
    checks.fits_into("assign", value.shape, x[view].shape if picked is None else picked.shape)

    def overwritten(array: Array, value: Array) -> Array:
        result = backend.empty_like(array)
        backend.copy_into(result, array)
        backend.copy_into(result[view], value if picked is None else picked.write(array, value))
        return result

    return overwritten(x, value), (
        lambda grad: overwritten(grad, grad.dtype.type(0)),
        lambda grad: grad[view] if picked is None else picked.read(grad),
    )


def _is_plain(key: Key) -> bool:
    return all(_is_integer(k) or k is None or k is ... or isinstance(k, slice) for k in key)


def _is_integer(part: Any) -> bool:
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


def _is_mask(part: Any) -> bool:
    return hasattr(part, "device") and part.ndim > 0 and part.dtype == bool


def _as_view(key: Key) -> Key:
    """With an ellipsis NumPy returns a view even of a single element, rather than a scalar."""
    return key if any(part is ... for part in key) else (*key, ...)


class _Picked:
    """The elements that a key with index arrays picks, as rows of a table."""

    def __init__(self, backend: Backend, x: Array, key: Key) -> None:
        self.backend = backend
        parts = [part if _is_plain((part,)) else _as_index_array(part) for part in key]
        view, arrays, axis = [], {}, 0  # arrays: by their axis in the view
        for part in _spelled_out(parts, x.shape):
            if _is_mask(part):
                _check_mask(part, x[(*view, ...)].shape[axis:])
            # How many elements a mask picks decides the result's shape, so the host must read it.
            for each in np.nonzero(move(part, "cpu")) if _is_mask(part) else [part]:
                if not _is_plain((each,)):
                    arrays[axis], each = each, slice(None)
                view.append(each)
                axis += not _is_integer(each)
        self.view: Key = (*view, ...)
        self.whole = all(part == slice(None) for part in view)
        shape = x[self.view].shape
        self.order = (*arrays, *(axis for axis in range(len(shape)) if axis not in arrays))
        self.fronted = tuple(shape[axis] for axis in self.order)
        rest = self.fronted[len(arrays) :]
        self.table_shape = (math.prod(self.fronted[: len(arrays)]), *rest)

        picks = checks.broadcast("index", *[array.shape for array in arrays.values()])
        self.rows = self._row_numbers(arrays, shape, x.device)
        # NumPy puts the picked axes where the index arrays stood, or first if those stood apart.
        at = [n for n, part in enumerate(parts) if _is_integer(part) or not _is_plain((part,))]
        before = min(arrays) if at[-1] - at[0] == len(at) - 1 else 0
        self.taken_shape = picks + rest
        axes = list(range(len(self.taken_shape)))
        self.placing = (
            *axes[len(picks) :][:before],
            *axes[: len(picks)],
            *axes[len(picks) :][before:],
        )
        self.shape = tuple(self.taken_shape[axis] for axis in self.placing)

    def _row_numbers(self, arrays: dict[int, Array], shape: Shape, device: str) -> Array:
        backend, rows = self.backend, np.int64(0)
        for axis, array in arrays.items():
            length = shape[axis]
            error = IndexError(
                f"index: an index is out of range for an axis of length {length}: "
                f"use {-length} to {length - 1}"
            )
            backend_for(array.device).check_range(array, -length, length, error)
            rows = backend.map(_next_digit, rows, move(array, device), np.int64(length))
        return rows.reshape(-1)

    def to_table(self, x: Array) -> Array:
        return x[self.view].transpose(self.order).reshape(self.table_shape)

    def from_table(self, table: Array) -> Array:
        return table.reshape(self.fronted).transpose(inverse(self.order))

    def to_rows(self, values: Array) -> Array:
        ordered = values.transpose(inverse(self.placing))
        return ordered.reshape((self.rows.size, *self.table_shape[1:]))

    def read(self, x: Array) -> Array:
        taken = self.backend.take_rows(self.to_table(x), self.rows)
        return taken.reshape(self.taken_shape).transpose(self.placing)

    def write(self, x: Array, value: Array) -> Array:
        """``x[self.view]``, with the picked elements replaced."""
        backend = self.backend
        table, values = backend.empty_like(x, self.table_shape), backend.empty_like(x, self.shape)
        backend.copy_into(table, self.to_table(x))
        backend.copy_into(values, value)
        backend.put_rows(table, self.rows, self.to_rows(values), add=False)
        return self.from_table(table)


def _next_digit(rows: Array, index: Array, length: Array) -> Array:
    return rows * length + (index + (index < 0) * length)


def _as_index_array(part: Any) -> Array:
    array = part if hasattr(part, "device") and not isinstance(part, np.generic) else np.array(part)
    if array.dtype == bool and array.ndim:
        return array if array.device != "cpu" else array.copy()
    if array.dtype.kind not in "iu" and (array.size or not isinstance(part, list)):
        raise IndexError(
            f"index: expected integers, slices or a mask, got {array.dtype} of shape {array.shape}; "
            "convert positions with astype('int64')"
        )
    return backend_for(array.device).astype(array, np.dtype(np.int64))


def _spelled_out(parts: list[Any], shape: Shape) -> list[Any]:
    """The key with its ellipsis replaced by the slices that it stands for."""
    used = sum(p.ndim if _is_mask(p) else p is not None and p is not ... for p in parts)
    if used > len(shape) or sum(part is ... for part in parts) > 1:
        raise IndexError(f"index: too many indices for a tensor of shape {shape}")
    skipped = [slice(None)] * (len(shape) - used)
    return [each for part in parts for each in (skipped if part is ... else [part])]


def _check_mask(mask: Array, remaining: Shape) -> None:
    if mask.shape != remaining[: mask.ndim]:
        raise ShapeError(f"index: a mask of shape {mask.shape} does not match axes of {remaining}")
