"""Sums, maxima and minima over axes.

The kernels see x as (outer, kept, inner), and fold the ``outer * inner`` terms of each kept
position. A long fold is cut into parts whose results are folded again. That keeps the GPU busy
and the rounding small, and, unlike atomic adds, gives the same bits in every run.
"""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from minnn.backends.cuda import elementwise, layout
from minnn.backends.cuda.generate import device_function
from minnn.backends.cuda.language import THREADS, Cells, blocks, cuda, divide
from minnn.backends.interface import Shape
from minnn.backends.runtime import common
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.trace import traced

#: The most terms that one thread folds by itself, unless that would take over MAX_PARTS parts.
RUN = 64
MAX_PARTS = 4096


@cache
def kernels(combine: Any) -> tuple[Any, Any]:
    """The two kernels, around the device function ``combine``."""

    @cuda.jit
    def reduce_by_thread(out: Cells, x: Cells, start: float) -> None:
        """Each thread folds one part of one kept position: for few terms, or for columns."""
        kept, part = cuda.grid(2)
        if kept < x.shape[1]:
            terms, parts, result = x.shape[0] * x.shape[2], out.shape[0], start
            # Eight at a time: adding small terms one by one to a large total would lose digits.
            for first in range(part, terms, 8 * parts):
                eight = start
                for term in range(first, min(first + 8 * parts, terms), parts):
                    outer, inner = divide(term, x.shape[2])
                    eight = combine(eight, x[outer, kept, inner])
                result = combine(result, eight)
            out[part, kept] = result

    @cuda.jit
    def reduce_by_block(out: Cells, x: Cells, start: float) -> None:
        """Each block folds one part of one kept position.

        Each thread folds some terms. Then half of the threads fold in the other half's results,
        again and again, until one is left.
        """
        results = cuda.shared.array(THREADS, out.dtype)
        kept, part, thread = cuda.blockIdx.x, cuda.blockIdx.y, cuda.threadIdx.x
        result = start
        for term in range(part * THREADS + thread, x.shape[0] * x.shape[2], out.shape[0] * THREADS):
            outer, inner = divide(term, x.shape[2])
            result = combine(result, x[outer, kept, inner])
        results[thread] = result
        half = THREADS // 2
        while half > 0:
            cuda.syncthreads()  # the partner's result must be complete before it is read
            if thread < half:
                results[thread] = combine(results[thread], results[thread + half])
            half //= 2
        if thread == 0:
            out[part, kept] = results[0]

    return reduce_by_thread, reduce_by_block


def reduce(combine: np.ufunc, x: DeviceArray, axes: Shape) -> DeviceArray:
    shape, order, (outer, kept, inner) = _grouping(x.shape, tuple(axes))
    if shape == x.shape:
        return x
    if not x.size:
        return common.full_like(x, 0, shape)
    grouped, terms = x.transpose(order).reshape((outer, kept, inner)), outer * inner

    by_thread, by_block = kernels(device_function(traced(combine, (x.dtype, x.dtype))))
    # Neighbouring threads should read neighbouring memory.
    if terms <= RUN or (kept >= 32 and grouped.strides[1] == 1):
        kernel, grid, parts = by_thread, blocks(kept), min(blocks(terms, RUN), MAX_PARTS)
    else:
        kernel, grid, parts = by_block, kept, min(blocks(terms, RUN * THREADS), MAX_PARTS)
    out = common.empty_like(x, (parts, kept))
    x.runtime.launch(kernel, (grid, parts), THREADS, out, grouped, _neutral(combine, x.dtype))
    return (out if parts == 1 else reduce(combine, out, (0,))).reshape(shape)


@lru_cache(maxsize=4096)
def _grouping(shape: Shape, axes: Shape) -> tuple[Shape, list[int], list[int]]:
    """The result's shape, and the order of the axes that gives (outer, kept, inner), and those."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    outer = list(range(kept[0])) if kept else []
    inner = [axis for axis in sorted(axes) if axis not in outer]
    lengths = [math.prod(shape[axis] for axis in group) for group in (outer, kept, inner)]
    return tuple(1 if a in axes else n for a, n in enumerate(shape)), outer + kept + inner, lengths


def _neutral(combine: np.ufunc, dtype: np.dtype[Any]) -> Any:
    """The value that changes nothing when it is folded in."""
    if combine is np.add:
        return dtype.type(0)
    highest = np.inf if dtype.kind == "f" else np.iinfo(dtype).max
    lowest = -np.inf if dtype.kind == "f" else np.iinfo(dtype).min
    return dtype.type(lowest if combine is np.maximum else highest)


def find(combine: np.ufunc, x: DeviceArray) -> DeviceArray:
    """The smallest of the positions that hold the extreme value. As in NumPy, a NaN is extreme."""
    last, length = (x.ndim - 1,), np.int64(x.shape[-1])
    positions = layout.positions_like(x.view(x.shape[-1:], x.strides[-1:]))
    candidates = elementwise.map(
        lambda x, best, position, length: np.where((x == best) | (x != x), position, length),
        x, reduce(combine, x, last), positions, length,
    )  # fmt: skip
    return reduce(np.minimum, candidates, last).reshape(x.shape[:-1])
