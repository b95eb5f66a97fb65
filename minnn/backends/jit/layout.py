"""Indexing arrays, and checking indices. The kernels see row-major tables of ``length`` columns."""

import math
from typing import Any

import numpy as np

from minnn.backends.jit.kernel import Kernel, by_rows
from minnn.backends.jit.llvm import shift
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.common import empty_like


@Kernel
def count_up(first: int, end: int, out: Any, _: int) -> None:
    for i in range(first, end):
        out[i] = i


def positions_like(x: DeviceArray) -> DeviceArray:
    out: DeviceArray = x.runtime.empty(x.shape, np.dtype(np.uint32))
    by_rows(count_up, x.size, 1, None).launch(out)
    return out


@Kernel
def gather(
    first: int, end: int, out: Any, table: Any, rows: Any, height: int, stride: int, length: int
) -> None:
    """A bad row gives zeros; ``check_range`` reports it."""
    for pick in range(first, end):
        place, row = shift(out, pick * length), shift(table, rows[pick] * stride)
        if 0 <= rows[pick] < height:
            for j in range(length):
                place[j] = row[j]
        else:
            for j in range(length):
                place[j] = 0


def take_rows(x: DeviceArray, rows: DeviceArray) -> DeviceArray:
    out, length = empty_like(x, (rows.size, *x.shape[1:])), math.prod(x.shape[1:])
    table = x.reshape((x.shape[0], length))
    table = table if length == 1 or table.strides[1] == 1 else table.contiguous()
    plan = by_rows(gather, rows.size if length else 0, length, x.dtype, 2)
    plan.launch(out, table, rows.contiguous(), np.int64(x.shape[0]), np.int64(table.strides[0]))
    return out


@Kernel
def scatter(
    first: int, end: int, table: Any, rows: Any, values: Any,
    add: bool, picks: int, stride: int, length: int,
) -> None:  # fmt: skip
    """Each task owns some rows of the table, and goes through all the picks in order."""
    for pick in range(picks):
        if first <= rows[pick] < end:
            row, given = shift(table, rows[pick] * stride), shift(values, pick * length)
            for j in range(length):
                row[j] = row[j] + given[j] if add else given[j]


def put_rows(private: DeviceArray, rows: DeviceArray, x: DeviceArray, add: bool) -> None:
    height, length = private.shape[0], math.prod(private.shape[1:])
    numbers = np.bool_(add), np.int64(rows.size), np.int64(private.strides[0])
    plan = by_rows(scatter, height, length, x.dtype, min(1, rows.size / max(1, height)))
    plan.launch(private, rows.contiguous(), x.contiguous(), *numbers)


@Kernel
def watch_range(
    first: int, end: int, alarm: Any, code: int, x: Any, low: int, high: int, _: int
) -> None:
    fine = True
    for i in range(first, end):
        fine &= (low <= x[i]) & (x[i] < high)
    if not fine:
        alarm[0] = code


def check_range(x: DeviceArray, low: int, high: int, error: Exception) -> None:
    plan = by_rows(watch_range, x.size, 1, x.dtype)
    plan.launch(*x.runtime.alarm(error), x.contiguous(), np.int64(low), np.int64(high))


@Kernel
def mark_labels(
    first: int, end: int, out: Any, labels: Any, alarm: Any, code: int, classes: int
) -> None:
    """A bad label gives a row of zeros, which teaches nothing."""
    for row in range(first, end):
        for j in range(classes):
            out[row * classes + j] = j == labels[row]
        if not 0 <= labels[row] < classes:
            alarm[0] = code


def one_hot(
    labels: DeviceArray, classes: int, dtype: np.dtype[Any], error: Exception
) -> DeviceArray:
    out: DeviceArray = labels.runtime.empty((*labels.shape, classes), dtype)
    plan = by_rows(mark_labels, labels.size, classes, dtype)
    plan.launch(out, labels.contiguous(), *labels.runtime.alarm(error))
    return out
