"""Where in memory the threads of a warp read and write."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from minnn.backends.simulator import Request
from minnn.debug.profile import KernelRow
from minnn.plot.canvas import COLOURS, literal, new_figure

MOST_PLACES = 12


def warp(kernel: KernelRow, containing: str = "") -> Figure:
    """One warp's first request at each place where a kernel uses global or shared memory.

    ``kernel`` is ``p.kernels[name]`` of a profile on ``"sim"``. A cell is a word of 4 bytes, and
    names the thread that asks for it. In global memory a column is a sector, whose grey words are
    fetched for nothing. In shared memory a column is a bank, and a row is a pass. ``containing``
    keeps only the places whose code, such as ``a[row, k]``, has that text in it.
    """
    requests = [each for each in getattr(kernel, "requests", ()) if containing in each.code]
    if not 0 < len(requests) <= MOST_PLACES:
        raise ValueError(
            f"plot.warp draws 1 to {MOST_PLACES} places and found {len(requests)}: pass "
            "p.kernels[name] from a profile on 'sim', and choose among its places with containing="
        )
    layouts = [_cells(request) for request in requests]
    heights = [max(row for row, _ in cells) + 1 for cells in layouts]
    heights = [8 if r.memory == "global" else h for r, h in zip(requests, heights, strict=True)]
    figure = new_figure(8, sum(0.17 * height + 0.8 for height in heights))
    axes = figure.subplots(len(requests), squeeze=False, height_ratios=heights)
    for ax, request, cells, height in zip(axes.flat, requests, layouts, heights, strict=True):
        _draw(ax, request, cells, height)
    return figure


def _cells(request: Request) -> dict[tuple[int, int], list[int]]:
    """The threads that ask for each word, by the word's row and column in the picture."""
    threads = defaultdict(list)
    for thread, address in request.addresses.items():
        for word in range(address // 4, (address + request.itemsize + 3) // 4):
            threads[word].append(thread)
    if request.memory == "global":
        sectors = sorted({word // 8 for word in threads})
        return {(word % 8, sectors.index(word // 8)): who for word, who in threads.items()}
    return {
        (sum(other % 32 == word % 32 and other < word for other in threads), word % 32): who
        for word, who in threads.items()
    }


def _draw(ax: Axes, request: Request, cells: dict[tuple[int, int], list[int]], height: int) -> None:
    is_global = request.memory == "global"
    width = max(column for _, column in cells) + 1 if is_global else 32
    used = np.zeros((height, width))
    for (row, column), threads in cells.items():
        used[row, column] = 1
        label = str(threads[0]) + "+" * (len(threads) > 1)
        ax.text(column + 0.5, row + 0.5, label, ha="center", va="center", size=6.5, color="white")
    ax.pcolormesh(used, cmap=ListedColormap(["0.85", COLOURS[0]]), vmin=0, vmax=1, ec="white")
    count, one, many = (width, "sector", "sectors") if is_global else (height, "pass", "passes")
    place = f"{literal(request.code, 60)}, line {request.line}"
    ax.set_title(f"{place}: {count} {one if count == 1 else many}", loc="left", size="medium")
    ax.set(xlim=(0, 32), ylim=(height, 0), xticks=[], yticks=[], frame_on=False)
    ax.set_xlabel("sectors of global memory" if is_global else "banks of shared memory", loc="left")
    ax.set_ylabel("words" if is_global else "passes")
