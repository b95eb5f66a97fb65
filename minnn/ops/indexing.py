"""Reading and assigning by index.

Integers and slices only choose a view (see ``keys.py``). Index arrays are reduced to one case:
taking or putting whole rows of a table.
"""

import math
from typing import Any

import numpy as np

from minnn.backends import backend_for
from minnn.backends.interface import Array, Backend, Shape
from minnn.ops import Result, checks, keys
from minnn.ops.layout import embed, inverse, move


def index(backend: Backend, x: Array, *, key: tuple[Any, ...]) -> Result:
    """y = x[key]"""
    parts = [keys.own_copy(part) for part in key]
    shape, parsed = x.shape, keys.parse(parts, x.shape)
    viewed = x[parsed.view]
    if not parsed.arrays:
        return viewed, [lambda grad: embed(backend, grad, shape, parsed.view)]
    table = Table(backend, viewed.shape, parsed, x.device)

    def for_x(grad: Array) -> Array:
        total = backend.full(table.shape, 0, grad.dtype, grad.device)
        backend.put_rows(total, table.rows, table.to_rows(grad), add=True)
        return embed(backend, table.unfold(total), shape, parsed.view)

    return table.from_rows(table.take(viewed)), [for_x]


def assign(backend: Backend, x: Array, value: Array, *, key: tuple[Any, ...]) -> Result:
    """y = a copy of x, with y[key] = value"""
    parts = [keys.own_copy(part) for part in key]
    only: Any = parts[0] if len(parts) == 1 and not value.shape else None
    if keys.is_mask(only) and only.shape == x.shape:  # x[x < 0] = 0, with no need to read the mask
        mask = move(only, x.device)
        return backend.map(lambda mask, value, x: np.where(mask, value, x), mask, value, x), (
            lambda grad: backend.map(lambda g, mask: np.where(mask, 0, g), grad, mask),
            lambda grad: backend.map(lambda g, mask: np.where(mask, g, 0), grad, mask),
        )
    parsed = keys.parse(parts, x.shape)
    view, viewed = parsed.view, x[parsed.view].shape
    table = Table(backend, viewed, parsed, x.device) if parsed.arrays else None
    target = viewed if table is None else table.picked_shape
    spare = max(0, value.ndim - len(target))  # as in x[0] = x[1:2]
    if spare and math.prod(value.shape[:spare]) == 1:
        value = value.reshape(value.shape[spare:])
    checks.fits_into("assign", value.shape, target)

    def overwritten(array: Array, value: Array) -> Array:
        result = _filled(backend, array, array.shape, array)
        backend.copy_into(result[view], value if table is None else table.put(array[view], value))
        return result

    def for_value(grad: Array) -> Array:
        part = grad[view] if table is None else table.from_rows(table.take_once(grad[view]))
        return part.reshape((1,) * spare + target)

    return overwritten(x, value), (lambda grad: overwritten(grad, grad.dtype.type(0)), for_value)


class Table:
    """An array seen as a table, in which the index arrays of a key pick whole rows.

    For ``x[:, i, j]``, with x of shape (5, 3, 4) and i and j of shape (2, 7):

    - ``fold`` brings the indexed axes to the front and merges them: a table of shape (12, 5);
    - ``rows`` is ``4 * i + j``, flattened, so ``take`` gives (14, 5);
    - ``from_rows`` arranges that as NumPy does: (5, 2, 7), the ``picked_shape``.
    """

    def __init__(self, backend: Backend, shape: Shape, key: keys.Key, device: str) -> None:
        self.backend = backend
        self._order = (*key.arrays, *(axis for axis in range(len(shape)) if axis not in key.arrays))
        self._reordered = tuple(shape[axis] for axis in self._order)
        indexed, row = self._reordered[: len(key.arrays)], self._reordered[len(key.arrays) :]
        self.shape = (math.prod(indexed), *row)

        picks = checks.broadcast("index", *[positions.shape for positions in key.arrays.values()])
        rows: Array = np.int64(0)
        for positions, length in zip(key.arrays.values(), indexed, strict=True):
            _check_range(positions, length)
            rows = backend.map(_next_digit, rows, move(positions, device), np.int64(length))
        self.rows = rows.reshape(-1)

        self._taken_shape = picks + row
        placing = list(range(len(picks), len(self._taken_shape)))
        placing[key.lands_at : key.lands_at] = range(len(picks))
        self._placing = tuple(placing)
        self.picked_shape = tuple(self._taken_shape[axis] for axis in placing)

    def fold(self, x: Array) -> Array:
        return x.transpose(self._order).reshape(self.shape)

    def unfold(self, table: Array) -> Array:
        return table.reshape(self._reordered).transpose(inverse(self._order))

    def from_rows(self, taken: Array) -> Array:
        return taken.reshape(self._taken_shape).transpose(self._placing)

    def to_rows(self, picked: Array) -> Array:
        return picked.transpose(inverse(self._placing)).reshape((self.rows.size, *self.shape[1:]))

    def take(self, x: Array) -> Array:
        return self.backend.take_rows(self.fold(x), self.rows)

    def put(self, x: Array, value: Array) -> Array:
        """A copy of x with the picked elements replaced. Of two values for one, the last stays."""
        table = _filled(self.backend, x, self.shape, self.fold(x))
        picked = _filled(self.backend, x, self.picked_shape, value)
        self.backend.put_rows(table, self.rows, self.to_rows(picked), add=False)
        return self.unfold(table)

    def take_once(self, x: Array) -> Array:
        """``take``, with zeros for each pick that a later one of the same row would overwrite."""
        backend = self.backend
        column = (1,) * (len(self.shape) - 1)
        turns = backend.positions_like(self.rows).reshape((self.rows.size, *column))
        last_turns = backend.empty_like(turns, (self.shape[0], *column))
        backend.put_rows(last_turns, self.rows, turns, add=False)
        last = backend.take_rows(last_turns, self.rows)
        return backend.map(
            lambda v, turn, last: np.where(turn == last, v, 0), self.take(x), turns, last
        )


def _next_digit(rows: Array, positions: Array, length: Array) -> Array:
    """A row's number has one digit per indexed axis. A negative one counts from the end."""
    return rows * length + np.where(positions < 0, positions + length, positions)


def _check_range(positions: Array, length: int) -> None:
    error = IndexError(
        f"index: an index is out of range for an axis of length {length}: "
        f"use {-length} to {length - 1}"
    )
    backend_for(positions.device).check_range(positions, -length, length, error)


def _filled(backend: Backend, like: Array, shape: Shape, values: Array) -> Array:
    """A private array that holds ``values``, broadcast."""
    result = backend.empty_like(like, shape)
    backend.copy_into(result, values)
    return result
