"""Sums, maxima and minima over axes.

The kernels see x as (outer, kept, inner), and fold the ``outer * inner`` terms of each kept
position. Floats are added up in float64, so that a long sum loses no digits. Many terms are cut
into *parts* for the cores to share, and a second launch folds the parts' results.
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
    inline,
    remembered,
    tasks_for,
)
from minnn.backends.jit.llvm import scratch, shift
from minnn.backends.runtime.array import DeviceArray, row_major
from minnn.backends.runtime.common import full_like

#: A part covers at most this much of the innermost axis.
WIDTH = 2048


@inline(fastmath={"reassoc"})  # the lanes of a vector add up in another order than a loop would
def add(a: Any, b: Any) -> Any:
    return a + b


@functools.cache
def kernels(name: str) -> tuple[Kernel, Kernel]:
    combine = {"add": add, "maximum": llvm.maximum, "minimum": llvm.minimum}[name]

    def reduce_runs(
        first: int, end: int, out: Any, x: Any, start: Any,
        outer: int, kept: int, inner: int, height: int,
    ) -> None:  # fmt: skip
        """Each result folds runs of memory. A long run is cut into pieces."""
        pieces = (inner + WIDTH - 1) // WIDTH
        for cell in range(first, end):
            part, position = divmod(cell, kept)
            top, left = part // pieces * height, part % pieces * WIDTH
            total = start
            for o in range(top, min(outer, top + height)):
                run = shift(x, (o * kept + position) * inner + left)
                for i in range(min(WIDTH, inner - left)):
                    total = combine(total, type(start)(run[i]))
            out[cell] = total

    def reduce_columns(
        first: int, end: int, out: Any, x: Any, start: Any,
        outer: int, kept: int, inner: int, height: int,
    ) -> None:  # fmt: skip
        """With no inner axis, whole rows are folded into a row of totals, a vector at a time."""
        totals, pieces = scratch(start), (kept + WIDTH - 1) // WIDTH
        for cell in range(first, end):
            part, left = cell // pieces, cell % pieces * WIDTH
            count = min(WIDTH, kept - left)
            for j in range(count):
                totals[j] = start
            for o in range(part * height, min(outer, (part + 1) * height)):
                row = shift(x, o * kept + left)
                for j in range(count):
                    totals[j] = combine(totals[j], type(start)(row[j]))
            for j in range(count):
                out[part * kept + left + j] = totals[j]

    return Kernel(reduce_runs, name), Kernel(reduce_columns, name)


def reduce(combine: np.ufunc, x: DeviceArray, axes: Shape) -> DeviceArray:
    shape, strides, order, parts, start, plan = _plan(combine, x.shape, x.strides, axes, x.dtype)
    if shape == x.shape:
        return x
    if not x.size:
        return full_like(x, 0, shape)
    grouped = x if order is None else x.transpose(order).contiguous()
    out: DeviceArray = x.runtime.empty((parts, math.prod(shape)), x.dtype)
    plan.launch(out, grouped, start)
    return (reduce(combine, out, (0,)) if parts > 1 else out).view(shape, strides)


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
    by_runs, by_columns = kernels(combine.__name__)
    # Large arrays are shared out along the outer axis, as they were when the cores wrote them.
    height = max(4, math.ceil(outer / min(8, tasks_for(math.prod(x) / 2))))
    kernel, parts = by_columns, math.ceil(outer / height)
    cells = parts * math.ceil(kept / WIDTH)
    if inner > 1:
        kernel, parts = by_runs, parts * math.ceil(inner / WIDTH)
        cells = parts * kept
    plan = Plan(kernel, cells, math.prod(x) / max(1, cells), outer, kept, inner, height)
    start = _start(combine, dtype)
    return shape, strides_in_order(shape, order), None if in_order else order, parts, start, plan


def _start(combine: np.ufunc, dtype: np.dtype[Any]) -> Any:
    """What a fold starts from. The kernels compute in the type of this number."""
    if dtype.kind != "f":
        limit = np.iinfo(np.int64)
        return np.int64({"add": 0, "maximum": limit.min, "minimum": limit.max}[combine.__name__])
    if combine is np.add:
        return np.float64(0)
    return dtype.type(-np.inf if combine is np.maximum else np.inf)


@Kernel
def find_first(first: int, end: int, out: Any, x: Any, best: Any, length: int) -> None:
    """Where each row first holds its extreme value. As in NumPy, a NaN is extreme."""
    for row in range(first, end):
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
