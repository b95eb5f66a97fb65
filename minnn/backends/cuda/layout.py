"""Making, moving and indexing device arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.cuda.elementwise import copy_into
from minnn.backends.cuda.language import THREADS, Cells, blocks, cuda, divide
from minnn.backends.interface import Shape
from minnn.backends.runtime import RUNTIMES
from minnn.backends.runtime.array import DeviceArray


def from_host(values: NDArray[Any], device: str) -> DeviceArray:
    return RUNTIMES[device].upload(values)


def to_host(x: DeviceArray) -> NDArray[Any]:
    return x.runtime.download(x)


def synchronize(device: str) -> None:
    RUNTIMES[device].synchronize()


def full(shape: Shape, value: Any, dtype: np.dtype[Any], device: str) -> DeviceArray:
    result = RUNTIMES[device].empty(shape, dtype)
    copy_into(result, dtype.type(value))
    return result


def empty_like(x: DeviceArray, shape: Shape | None = None) -> DeviceArray:
    return x.runtime.empty(x.shape if shape is None else shape, x.dtype)


def full_like(x: DeviceArray, value: Any, shape: Shape | None = None) -> DeviceArray:
    return full(x.shape if shape is None else shape, value, x.dtype, x.device)


def reshape(x: DeviceArray, shape: Shape) -> DeviceArray:
    return x.reshape(shape)


def broadcast_to(x: DeviceArray, shape: Shape) -> DeviceArray:
    return x.broadcast_to(shape)


@cuda.jit
def count_up(out: Cells) -> None:
    """Each thread writes its own number."""
    i = cuda.grid(1)
    if i < out.size:
        out[i] = i


def positions_like(x: DeviceArray) -> DeviceArray:
    result = x.runtime.empty((x.size,), np.dtype(np.uint32))
    x.runtime.launch(count_up, blocks(x.size), THREADS, result)
    return result.reshape(x.shape)


@cuda.jit
def gather(out: Cells, table: Cells, rows: Cells) -> None:
    """Each thread copies one element. A bad row gives zeros; ``check_range`` reports it."""
    i = cuda.grid(1)
    if i < out.size:
        pick, column = divide(i, out.shape[1])
        row = rows[pick]
        if 0 <= row < table.shape[0]:
            out[pick, column] = table[row, column]
        else:
            out[pick, column] = 0


def take_rows(x: DeviceArray, rows: DeviceArray) -> DeviceArray:
    out = empty_like(x, (rows.size, *x.shape[1:]))
    x.runtime.launch(gather, blocks(out.size), THREADS, _as_table(out), _as_table(x), rows)
    return out


@cuda.jit
def scatter(table: Cells, rows: Cells, values: Cells, add: bool) -> None:
    """Each thread owns one column and takes the rows in order.

    So a row that is named twice needs no atomic add, whose order would vary from run to run.
    """
    column = cuda.grid(1)
    if column < table.shape[1]:
        for pick in range(rows.size):
            row, value = rows[pick], values[pick, column]
            if 0 <= row < table.shape[0]:
                if add:
                    table[row, column] += value
                else:
                    table[row, column] = value


def put_rows(private: DeviceArray, rows: DeviceArray, x: DeviceArray, add: bool) -> None:
    table = _as_table(private)
    grid = blocks(table.shape[1]) if rows.size else 0
    private.runtime.launch(scatter, grid, THREADS, table, rows, _as_table(x), np.bool_(add))


def _as_table(x: DeviceArray) -> DeviceArray:
    return x.reshape((x.shape[0], math.prod(x.shape[1:])))


@cuda.jit
def watch_range(alarm: Cells, code: int, x: Cells, low: int, high: int) -> None:
    """Each thread looks at one element."""
    i = cuda.grid(1)
    if i < x.size and not low <= x[i] < high:
        alarm[0] = code


def check_range(x: DeviceArray, low: int, high: int, error: Exception) -> None:
    arguments = *x.runtime.alarm(error), x.reshape(-1), np.int64(low), np.int64(high)
    x.runtime.launch(watch_range, blocks(x.size), THREADS, *arguments)
