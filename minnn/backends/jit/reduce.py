"""Sums, maxima and minima over axes.

The kernels see x as (outer, kept, inner), and fold the ``outer * inner`` terms of each kept
position. Floats are added up in float64, so that a long sum loses no digits.
"""

import functools
import math
from typing import Any

import numpy as np

from minnn.backends.interface import Shape
from minnn.backends.jit import llvm
from minnn.backends.jit.elementwise import strides_in_order
from minnn.backends.jit.kernel import (
    Kernel,
    Plan,
    by_rows,
    by_stride,
    divide_work,
    inline,
    remembered,
)
from minnn.backends.jit.llvm import scratch, shift
from minnn.backends.runtime.array import DeviceArray, row_major
from minnn.backends.runtime.common import full_like

#: ``reduce_columns`` keeps this many totals at a time.
COLUMNS = 256


@inline(fastmath={"reassoc"})  # the lanes of a vector add up in another order than a loop would
def add(a: Any, b: Any) -> Any:
    return a + b


@functools.cache
def kernels(name: str, floats: bool) -> tuple[Kernel, Kernel]:
    combine = {"add": add, "maximum": llvm.maximum, "minimum": llvm.minimum}[name]
    wide = np.float64 if floats else np.int64
    limit = wide(np.inf if floats else np.iinfo(np.int64).max)
    start = {"add": wide(0), "maximum": -limit if floats else -limit - 1, "minimum": limit}[name]

    def reduce_runs(
        task: int, out: Any, x: Any, outer: int, kept: int, inner: int, parts: int, each: int
    ) -> None:
        """Each result folds runs of memory. Each part takes a stretch of every run."""
        for cell in range(task * each, min(parts * kept, (task + 1) * each)):
            part, position = divmod(cell, kept)
            total = start
            for o in range(outer):
                run = shift(x, (o * kept + position) * inner)
                for i in range(inner * part // parts, inner * (part + 1) // parts):
                    total = combine(total, wide(run[i]))
            out[cell] = total

    def reduce_columns(
        task: int, out: Any, x: Any, outer: int, kept: int, blocks: int, parts: int, each: int
    ) -> None:
        """With no inner axis, whole rows are folded into a row of totals, a vector at a time."""
        totals = scratch(start)
        for cell in range(task * each, min(parts * blocks, (task + 1) * each)):
            part, left = cell // blocks, cell % blocks * COLUMNS
            count = min(COLUMNS, kept - left)
            for j in range(count):
                totals[j] = start
            for o in range(outer * part // parts, outer * (part + 1) // parts):
                row = shift(x, o * kept + left)
                for j in range(count):
                    totals[j] = combine(totals[j], wide(row[j]))
            for j in range(count):
                out[part * kept + left + j] = totals[j]

    return Kernel(reduce_runs, f"{name} {floats}"), Kernel(reduce_columns, f"{name} {floats}")


def reduce(combine: np.ufunc, x: DeviceArray, axes: Shape) -> DeviceArray:
    shape, strides, order, parts, plan = _plan(combine, x.shape, x.strides, axes, x.dtype)
    if shape == x.shape:
        return x
    if not x.size:
        return full_like(x, 0, shape)
    grouped = x if order is None else x.transpose(order).contiguous()
    if parts == 1:
        out: DeviceArray = x.runtime.empty(shape, x.dtype, strides)
        plan.launch(out, grouped)
        return out
    partial = x.runtime.empty((parts, math.prod(shape)), x.dtype)
    plan.launch(partial, grouped)
    return reduce(combine, partial, (0,)).view(shape, strides)


@remembered
def _plan(combine: np.ufunc, x: Shape, strides: Shape, axes: Shape, dtype: np.dtype[Any]) -> Any:
    """The result's shape and strides, the order to copy x into if it needs one, and the launch."""
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x))
    lying = [axis for axis in by_stride(strides) if x[axis] != 1]
    kept_axes = [axis for axis in lying if axis not in axes]
    before = lying[: lying.index(kept_axes[0])] if kept_axes else []
    after = [axis for axis in lying if axis in axes and axis not in before]
    order = before + kept_axes + after
    in_order = tuple(strides[axis] for axis in order) == row_major(tuple(x[axis] for axis in order))
    order += [axis for axis in range(len(x)) if x[axis] == 1]
    outer, kept, inner = (
        math.prod(x[axis] for axis in group) for group in (before, kept_axes, after)
    )
    by_runs, by_columns = kernels(combine.__name__, dtype.kind == "f")
    cells = kept if inner > 1 else math.ceil(kept / COLUMNS)
    # Too few results to share out are each cut into parts, which a second launch folds.
    parts = (
        min(16, max(1, outer * kept * inner // 2**16), inner if inner > 1 else outer)
        if cells < 4
        else 1
    )
    tasks, each = divide_work(parts * cells, outer * kept * inner / max(1, parts * cells))
    plan = Plan(
        by_runs if inner > 1 else by_columns,
        tasks,
        outer,
        kept,
        inner if inner > 1 else cells,
        parts,
        each,
    )
    return shape, strides_in_order(shape, order), None if in_order else order, parts, plan


@Kernel
def find_first(task: int, out: Any, x: Any, best: Any, rows: int, length: int, each: int) -> None:
    """Where each row first holds its extreme value. As in NumPy, a NaN is extreme."""
    for row in range(task * each, min(rows, (task + 1) * each)):
        values, i = shift(x, row * length), 0
        while values[i] != best[row] and values[i] == values[i]:
            i += 1
        out[row] = i


def find(combine: np.ufunc, x: DeviceArray) -> DeviceArray:
    x = x.contiguous()
    out: DeviceArray = x.runtime.empty(x.shape[:-1], np.dtype(np.int64))
    best = reduce(combine, x, (x.ndim - 1,)).contiguous()
    by_rows(find_first, out.size, x.shape[-1], x.dtype).launch(out, x, best)
    return out
