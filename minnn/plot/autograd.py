"""The autograd graph, drawn in rows: leaves above, the result at the bottom."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from minnn.autograd import Node
from minnn.backends.interface import Array
from minnn.plot.canvas import literal, new_figure
from minnn.tensor import Tensor, wrap

MOST_NODES = 60
MOST_NUMBERS = 4
# Lengths are in points, and the text is monospaced, so a box's size follows from its letters.
FONT: dict[str, Any] = {"family": "monospace", "size": 9}
LETTER, LINE, PADDING, GAP = 5.5, 11.5, 5, 24

#: A place in a row: a node's box, or an arrow (user, which input, row) that passes through.
Slot = Node | tuple[Node, int, int]
#: A user, which of its inputs this is, and the slots on the way up to that input.
Arrow = tuple[Node, int, list[Slot]]


def graph(tensor: Tensor, names: Mapping[str, Tensor] | None = None) -> Figure:
    """The ops behind a tensor, with their shapes, and the values and gradients of small ones.

    Call it after ``backward()`` to see gradients. ``names`` labels the leaves, as in
    ``{"w": w}`` or ``dict(model.named_parameters())``. Inputs that need no gradient are not part
    of the graph. Of a large graph, the 60 nodes nearest the result are drawn.
    """
    if not isinstance(tensor, Tensor) or tensor._node is None:
        raise ValueError(
            "plot.graph: there is no graph to draw. Pass a tensor that was computed, outside "
            "no_grad(), from a model or from tensors with requires_grad=True"
        )
    depths = _depths(tensor._node)
    titles = {each._node: name for name, each in dict(names or {}).items()}
    texts = {node: _describe(node, titles.get(node), depths) for node in depths}
    rows, arrows = _rows(depths)
    widths: dict[Slot, float] = defaultdict(float)
    widths |= {node: max(map(len, text)) * LETTER + 2 * PADDING for node, text in texts.items()}
    x = _spread(rows, arrows, widths)
    heights = [
        max(len(texts[s]) for s in row if isinstance(s, Node)) * LINE + 2 * PADDING for row in rows
    ]
    bottoms = np.cumsum([0, *heights]) + GAP * np.arange(len(rows) + 1)

    left = min(x[slot] - widths[slot] / 2 for slot in x) - PADDING
    right = max(x[slot] + widths[slot] / 2 for slot in x) + PADDING
    top = bottoms[-1] - GAP + PADDING
    figure = new_figure((right - left) / 72, (top + PADDING) / 72)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(-PADDING, top))
    figure.set_layout_engine("none")
    ax.set_axis_off()
    for node, depth in depths.items():
        corner = x[node] - widths[node] / 2, bottoms[depth]
        colours: dict[str, Any] = {"fc": "#FBE9C4" if node.leaf else "#DCEDF8", "ec": "0.3"}
        ax.add_patch(Rectangle(corner, widths[node], heights[depth], lw=0.8, **colours))
        for number, line in enumerate(texts[node]):
            y = bottoms[depth] + heights[depth] - PADDING - LINE * (number + 0.5)
            weight = "normal" if number else "bold"
            ax.text(corner[0] + PADDING, y, line, va="center", weight=weight, **FONT)
    for user, position, slots in arrows:
        depth = depths[user]
        port = x[user] + widths[user] * ((position + 1) / (len(user.parents) + 1) - 0.5)
        corners = [(port, bottoms[depth] + heights[depth])]
        for row, slot in enumerate(slots, depth + 1):
            corners += [(x[slot], bottoms[row]), (x[slot], bottoms[row] + heights[row])]
        path = Path(corners[-2::-1])
        ax.add_patch(FancyArrowPatch(path=path, arrowstyle="->", mutation_scale=10, color="0.3"))
    return figure


def _depths(root: Node) -> dict[Node, int]:
    """Each node's longest distance from the root. As in ``backward``, users come first."""
    found = {root: 0}
    depths: dict[Node, int] = {}
    waiting = [(-root.time, root)]
    while waiting and len(depths) < MOST_NODES:
        _, node = heapq.heappop(waiting)
        depths[node] = found[node]
        for parent in node.parents:
            if parent not in found:
                heapq.heappush(waiting, (-parent.time, parent))
            found[parent] = max(found.get(parent, 0), found[node] + 1)
    # A leaf is old, so it comes last, but it belongs in the picture as soon as its user does.
    leaves = [node for _, node in waiting if not node.parents]
    return depths | {leaf: found[leaf] for leaf in leaves[:MOST_NODES]}


def _rows(depths: dict[Node, int]) -> tuple[list[list[Slot]], list[Arrow]]:
    """An arrow gets a slot of its own in each row that it crosses, and so runs through no box."""
    rows: list[list[Slot]] = [[] for _ in range(max(depths.values()) + 1)]
    arrows: list[Arrow] = []
    for node, depth in depths.items():
        rows[depth].append(node)
        for position, parent in enumerate(node.parents):
            if parent in depths:
                passing = {row: (node, position, row) for row in range(depth + 1, depths[parent])}
                for row, slot in passing.items():
                    rows[row].append(slot)
                arrows.append((node, position, [*passing.values(), parent]))
    return rows, arrows


def _spread(
    rows: list[list[Slot]], arrows: list[Arrow], widths: dict[Slot, float]
) -> dict[Slot, float]:
    """Put each slot over the mean of those that it leads to, then push neighbours apart."""
    below: dict[Slot, list[tuple[Slot, int]]] = defaultdict(list)
    for user, position, slots in arrows:
        for lower, upper in itertools.pairwise([user, *slots]):
            below[upper].append((lower, position))
    x: dict[Slot, float] = {rows[0][0]: 0.0}
    for row in rows[1:]:
        wish = {s: float(np.mean([x[lower] + n / 1000 for lower, n in below[s]])) for s in row}
        edge = -np.inf
        for slot in sorted(row, key=wish.__getitem__):
            x[slot] = max(wish[slot], edge + widths[slot] / 2)
            edge = x[slot] + widths[slot] / 2 + GAP / 2
        shift = float(np.mean([x[slot] - wish[slot] for slot in row]))
        x |= {slot: x[slot] - shift for slot in row}
    return x


def _describe(node: Node, name: str | None, drawn: Mapping[Node, int]) -> list[str]:
    value, grad = node.value, node.grad
    # A leaf outlives its graphs, so what is current is on the tensor and not on the node.
    if node.owner is not None and (owner := node.owner()) is not None:
        value, grad = owner._array, None if owner.grad is None else owner.grad._array
    lines = [f"{literal(node.name if name is None else name, 32)} {node.shape or ''}".rstrip()]
    for label, array in (("value", value), ("grad ", grad)):
        if array is not None and array.size:
            lines.append(f"{label} {_numbers(array)}")
    if missing := sum(parent not in drawn for parent in node.parents):
        lines.append(f"({missing} more above)")
    return lines


def _numbers(array: Array) -> str:
    values = wrap(array)._read().ravel()
    if values.size > MOST_NUMBERS:
        return f"{values.min():.3g} to {values.max():.3g}"
    text = ", ".join(f"{value:.4g}" for value in values)
    return f"[{text}]" if array.ndim else text
