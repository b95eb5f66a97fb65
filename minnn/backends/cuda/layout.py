"""Indexing device arrays, and checking indices."""

import math
from typing import Any

import numpy as np

from minnn.backends.cuda.language import THREADS, Cells, blocks, cuda, divide
from minnn.backends.interface import Array
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.common import empty_like


@cuda.jit
def count_up(out: Cells) -> None:
    """Each thread writes its own number."""
    i = cuda.grid(1)
    if i < out.size:
        out[i] = i


def positions_like(x: DeviceArray) -> DeviceArray:
    result: DeviceArray = x.runtime.empty((x.size,), np.dtype(np.uint32))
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
    """Each thread owns one column of every ``gridDim.y``-th row, and takes its values in order.

    So a row that is named twice needs no atomic add, whose order would vary from run to run.
    """
    column, mine = cuda.grid(2)
    if column < table.shape[1]:
        for pick in range(rows.size):
            row = rows[pick]
            if 0 <= row < table.shape[0] and row & (cuda.gridDim.y - 1) == mine:
                value = values[pick, column]
                table[row, column] = table[row, column] + value if add else value


def put_rows(private: DeviceArray, rows: DeviceArray, x: DeviceArray, add: bool) -> None:
    table, arguments = _as_table(private), (rows, _as_table(x), np.bool_(add))
    owners = 128 if rows.size > 128 else min(rows.size, 1)  # a power of two, so that & gives %
    private.runtime.launch(scatter, (blocks(table.shape[1]), owners), THREADS, table, *arguments)


def _as_table(x: DeviceArray) -> DeviceArray:
    return x.reshape((x.shape[0], math.prod(x.shape[1:])))


@cuda.jit
def watch_range(alarm: Cells, code: int, x: Cells, low: int, high: int) -> None:
    """Each thread looks at one element."""
    i = cuda.grid(1)
    if i < x.size and not low <= x[i] < high:
        cuda.atomic.max(alarm, 0, code)


def check_range(x: DeviceArray, low: int, high: int, error: Exception) -> None:
    arguments = *x.runtime.alarm(error), x.reshape(-1), np.int64(low), np.int64(high)
    x.runtime.launch(watch_range, blocks(x.size), THREADS, *arguments)


@cuda.jit
def mark_labels(out: Cells, labels: Cells, alarm: Cells, code: int) -> None:
    """Each thread writes one element. A bad label gives a row of zeros, which teaches nothing."""
    i = cuda.grid(1)
    if i < out.size:
        row, column = divide(i, out.shape[1])
        out[row, column] = 1 if labels[row] == column else 0
        if column == 0 and not 0 <= labels[row] < out.shape[1]:
            cuda.atomic.max(alarm, 0, code)


def one_hot(labels: DeviceArray, classes: int, dtype: np.dtype[Any], error: Exception) -> Array:
    runtime = labels.runtime
    out = runtime.empty((labels.size, classes), dtype)
    runtime.launch(
        mark_labels, blocks(out.size), THREADS, out, labels.reshape(-1), *runtime.alarm(error)
    )
    return out.reshape((*labels.shape, classes))
