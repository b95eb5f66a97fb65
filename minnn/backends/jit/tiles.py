"""The two kernels that every matrix product and every convolution is made of.

A product is slow if each multiplication has to fetch its two numbers from memory. So a kernel keeps
a *tile* of the result in registers, six rows of up to four vectors, and every number that it
fetches then serves a whole row or column of the tile.

Both kernels find their operands through tables of offsets. They do not know whether they are
walking through a matrix, its transpose or the windows of an image.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.jit import llvm
from minnn.backends.jit.kernel import Kernel, Plan, inline
from minnn.backends.jit.llvm import (
    as_written,
    filled,
    lane_sums,
    load,
    load_each,
    multiply_add,
    scratch,
    shift,
    store,
    typed,
)

type Table = NDArray[np.int64]

HEIGHT = 6
#: The vectors across a tile. Its totals, and one row of each operand, must fit in the registers.
WIDEST = 4 if llvm.REGISTERS == 32 else 2
#: How many multiplications in a tile cost as much as one simple operation on an element.
SPEEDUP = 8
ALL = 1024  # a count of lanes that no vector reaches


def lanes_of(dtype: np.dtype[Any]) -> int:
    return llvm.VECTOR_BYTES // dtype.itemsize


@inline
def six_rows(x: Any, rows: Any, first: int, end: int) -> Any:
    """Pointers to a tile's rows. Past the end the last one is repeated, so no tile is short."""
    last = end - 1
    return (
        shift(x, rows[first]), shift(x, rows[min(first + 1, last)]),
        shift(x, rows[min(first + 2, last)]), shift(x, rows[min(first + 3, last)]),
        shift(x, rows[min(first + 4, last)]), shift(x, rows[min(first + 5, last)]),
    )  # fmt: skip


@functools.cache
def outer_products_of(vectors: int, lanes: int) -> Kernel:
    across, width = tuple(range(0, vectors * lanes, lanes)), vectors * lanes
    depth = llvm.SCRATCH_BYTES // (vectors * llvm.VECTOR_BYTES) - 1  # gather writes past the end

    @inline
    def gather(
        panel: Any, b: Any, steps: Any, count: int, columns: Any, runs: Any, wanted: int
    ) -> None:
        """Copy ``count`` steps of some columns of b side by side, where all the tiles find them.

        From column j on, ``runs[j]`` columns are neighbours in b already, and go as vectors.
        """
        for k in range(count):
            row, place, j = shift(b, steps[k]), shift(panel, k * width), 0
            while j < wanted:
                as_written()
                if j and runs[j] == 1:
                    place[j] = row[columns[j]]
                    j += 1
                else:  # the zeros that this stores after the run are overwritten in their turn
                    store(shift(place, j), load(shift(row, columns[j]), across, runs[j]), ALL)
                    j += runs[j]

    @inline
    def step(tile: Any, rows: Any, at: int, b: Any, tall: bool) -> Any:
        as_written()
        ys = load(b, across, ALL)
        return (
            multiply_add(rows[0][at], ys, tile[0]),
            multiply_add(rows[1][at], ys, tile[1]),
            multiply_add(rows[2][at], ys, tile[2]),
            multiply_add(rows[3][at], ys, tile[3]),
            multiply_add(rows[4][at], ys, tile[4]) if tall else tile[4],
            multiply_add(rows[5][at], ys, tile[5]) if tall else tile[5],
        )

    def outer_products(
        first: int, end: int, c: Any, a: Any, b: Any, bias: Any,
        lines: Any, a_rows: Any, a_steps: Any, b_steps: Any, b_columns: Any, runs: Any, spans: Any,
        panel_steps: Any, m: int, n: int, bias_down: int, bias_across: int, height: int,
    ) -> None:  # fmt: skip
        """c[i, j] = bias + the sum over k of
        a[a_rows[i] + a_steps[k]] * b[b_steps[k] + b_columns[j]]

        A step multiplies a number from each of six rows of a by a few vectors of b. A *line* is
        one such product: a matrix of a stack, or a row of an image. A *panel* is a strip of a line,
        one tile wide. A *cell* is ``height`` rows of a panel, and is one item of work.
        """
        panel, blocks, panels = scratch(c[0]), (m + height - 1) // height, (n + width - 1) // width
        for cell in range(first, end):
            line = shift(lines, 4 * (cell // panels // blocks))
            top, left = cell // panels % blocks * height, cell % panels * width
            bottom, wanted = min(m, top + height), min(width, n - left)
            span = shift(spans, 2 * (line[3] * panels + cell % panels))
            for k in range(span[0], max(span[1], span[0] + 1), depth):
                count = min(depth, span[1] - k)
                source, steps = shift(b, line[2] + b_columns[left]), shift(b_steps, k)
                if height > 3 * HEIGHT or runs[left] < width:  # few tiles would not repay a copy
                    columns = shift(b_columns, left), shift(runs, left), wanted
                    gather(panel, shift(b, line[2]), steps, count, *columns)
                    source, steps = panel, panel_steps
                # A tile is added to the bias, or to what the earlier steps have left in c.
                corner = shift(c, line[0] + left)
                before, down, varies = corner, n, 1
                if k == span[0]:
                    before, down, varies = shift(bias, left * bias_across), bias_down, bias_across
                for i in range(top, bottom, HEIGHT):
                    rows = six_rows(shift(a, line[1]), a_rows, i, bottom)
                    zero = filled(typed(c, 0), across)
                    tile, tall = (zero, zero, zero, zero, zero, zero), i + 4 < bottom
                    for s in range(count if tall else 0):
                        tile = step(tile, rows, a_steps[k + s], shift(source, steps[s]), True)
                    for s in range(0 if tall else count):  # the last tile may need only four rows
                        tile = step(tile, rows, a_steps[k + s], shift(source, steps[s]), False)
                    for r in range(HEIGHT):
                        if i + r < bottom:
                            old = shift(before, (i + r) * down)
                            start = load(old, across, wanted) if varies else filled(old[0], across)
                            store(shift(corner, (i + r) * n), tile[r] + start, wanted)

    return Kernel(outer_products)


def panel_width(dtype: np.dtype[Any], n: int) -> int:
    lanes = lanes_of(dtype)
    return lanes * (1 if n <= lanes else 2 if n <= 2 * lanes else WIDEST)


def outer_plan(
    dtype: np.dtype[Any], lines: Table, a_rows: Table, a_steps: Table, b_steps: Table,
    b_columns: Table, bias_down: int, bias_across: int, spans: Table | None = None,
) -> Plan:  # fmt: skip
    """A line is where it starts in c, in a and in b, and the number of its row of ``spans``.

    Such a row holds the first step and the end for each panel. By default all take every step.
    """
    m, n, lanes = len(a_rows), len(b_columns), lanes_of(dtype)
    width = panel_width(dtype, n)
    spans = np.tile([0, len(a_steps)], (1, math.ceil(n / width), 1)) if spans is None else spans
    panels, work = len(lines) * spans.shape[1], (np.diff(spans).mean() + 8) * width / SPEEDUP
    # Rows are split only as far as it takes to share out the work: each part gathers b again.
    blocks = max(math.ceil(m / 256), min(math.ceil(4 / panels), m // 24), 1)
    height = HEIGHT * math.ceil(m / blocks / HEIGHT)
    ends = np.r_[np.flatnonzero(np.diff(b_columns) != 1) + 1, n]
    runs = ends.repeat(np.diff(ends, prepend=0)) - np.arange(n)
    panel_steps = np.arange(llvm.SCRATCH_BYTES // llvm.VECTOR_BYTES) * width
    return Plan(
        outer_products_of(width // lanes, lanes), panels * math.ceil(m / height), height * work,
        lines, a_rows, a_steps, b_steps, b_columns, runs, spans, panel_steps,
        m, n, bias_down, bias_across, height,
    )  # fmt: skip


@functools.cache
def dot_products_of(lanes: int) -> Kernel:
    width = min(WIDEST, lanes)

    @inline
    def some_columns(columns: Any, j: int, last: int) -> Any:
        return (
            columns[j], columns[min(j + 1, last)],
            columns[min(j + 2, last)], columns[min(j + 3, last)],
        )[:width]  # fmt: skip

    @inline
    def step(tile: Any, rows: Any, at: int, b: Any, columns: Any, count: int) -> Any:
        ys = load_each(b, columns, count)
        return (
            multiply_add(load_each(rows[0], (at,), count), ys, tile[0]),
            multiply_add(load_each(rows[1], (at,), count), ys, tile[1]),
            multiply_add(load_each(rows[2], (at,), count), ys, tile[2]),
            multiply_add(load_each(rows[3], (at,), count), ys, tile[3]),
            multiply_add(load_each(rows[4], (at,), count), ys, tile[4]),
            multiply_add(load_each(rows[5], (at,), count), ys, tile[5]),
        )

    def dot_products(
        first: int, end: int, c: Any, a: Any, b: Any, bias: Any,
        groups: Any, runs: Any, a_rows: Any, b_columns: Any,
        m: int, n: int, bias_across: int, height: int, breadth: int,
    ) -> None:  # fmt: skip
        """c[i, j] = bias + the sum over k of a[a_rows[i] + k] * b[b_columns[j] + k]

        Here k runs along memory in both operands, so a step multiplies vectors by vectors, and
        their lanes are added up at the end. The sum may cover several *runs* of memory, which make
        a *group*. A cell is ``height`` by ``breadth`` of a group's result.
        """
        downs, acrosses = (m + height - 1) // height, (n + breadth - 1) // breadth
        for cell in range(first, end):
            group = shift(groups, 3 * (cell // downs // acrosses))
            top, left = cell % downs * height, cell // downs % acrosses * breadth
            bottom, right = min(m, top + height), min(n, left + breadth)
            for i in range(top, bottom, HEIGHT):
                rows = six_rows(a, a_rows, i, bottom)
                for j in range(left, right, width):
                    columns = some_columns(b_columns, j, right - 1)
                    zero = filled(typed(c, 0), columns)
                    tile = zero, zero, zero, zero, zero, zero
                    for run in range(group[1], group[2]):
                        a_at, b_at, length = runs[3 * run], runs[3 * run + 1], runs[3 * run + 2]
                        whole = length - length % lanes
                        for k in range(0, whole, lanes):
                            as_written()
                            tile = step(tile, rows, a_at + k, shift(b, b_at + k), columns, ALL)
                        if whole < length:
                            rest = shift(b, b_at + whole)
                            tile = step(tile, rows, a_at + whole, rest, columns, length - whole)
                    wanted = min(width, right - j)
                    start = load_each(bias, (j,), wanted * bias_across)
                    for r in range(HEIGHT):
                        if i + r < bottom:
                            place = shift(c, group[0] + (i + r) * n + j)
                            store(place, lane_sums(tile[r]) + start, wanted)

    return Kernel(dot_products)


def dot_plan(
    dtype: np.dtype[Any], groups: Table, runs: Table, a_rows: Table, b_columns: Table, bias: bool
) -> Plan:
    """A run is where it starts in a and in b, and its length. A group is where its result starts
    in c, its first run, and its end."""
    m, n, length = len(a_rows), len(b_columns), int(runs[:, 2].sum()) // len(groups)
    height, breadth = 16 * HEIGHT, 64 if n * len(groups) >= 128 else 16
    cells = len(groups) * math.ceil(m / height) * math.ceil(n / breadth)
    cost = max(HEIGHT, min(m, height)) * min(n, breadth) * (length + 64) / SPEEDUP
    kernel = dot_products_of(lanes_of(dtype))
    return Plan(kernel, cells, cost, groups, runs, a_rows, b_columns, m, n, bias, height, breadth)
