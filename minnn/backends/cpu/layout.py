"""The other primitives that make, search and write arrays."""

from typing import Any

import numpy as np

from minnn.backends.cpu.basics import quietly
from minnn.backends.interface import Array, Shape


def synchronize(device: str) -> None:
    """NumPy has finished when it returns."""


def full(shape: Shape, value: Any, dtype: np.dtype[Any], device: str) -> Array:
    return np.full(shape, value, dtype)


def empty_like(x: Array, shape: Shape | None = None) -> Array:
    return np.empty_like(x, shape=shape)


def positions_like(x: Array) -> Array:
    return np.arange(x.size, dtype=np.uint32).reshape(x.shape)


def broadcast_to(x: Array, shape: Shape) -> Array:
    return np.broadcast_to(x, shape)


@quietly
def astype(x: Array, dtype: np.dtype[Any]) -> Array:
    return x.astype(dtype)


def copy_into(private: Array, x: Array) -> None:
    private[...] = x


@quietly
def put_rows(private: Array, rows: Array, x: Array, add: bool) -> None:
    if add:
        np.add.at(private, rows, x)  # unlike +=, this counts a row twice if it is named twice
    else:
        private[rows] = x


def find(combine: np.ufunc, x: Array) -> Array:
    return np.asarray(x.argmax(-1) if combine is np.maximum else x.argmin(-1), np.int64)
