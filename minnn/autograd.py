"""Reverse-mode differentiation: the graph, and the walk back through it.

Nothing here knows about tensors. An op leaves behind one function per input, which turns the
gradient of its result into that input's share, and the walk calls them in the right order.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from minnn.backends import backend_for
from minnn.backends.interface import Array, Gradient, Shape
from minnn.observe import observers, watched

#: Values and gradients of up to this many elements stay on their node, for drawing the graph.
SMALL = 16

_recording = ContextVar("recording", default=True)
_clock = itertools.count()

is_recording = _recording.get


@contextmanager
def recording(on: bool) -> Iterator[None]:
    """Whether ops inside this block are recorded in the graph."""
    token = _recording.set(on)
    try:
        yield
    finally:
        _recording.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Record no graph inside this block: for updating weights, and for measuring a model."""
    with recording(False):
        yield


class Node:
    """How one value was made: by which op, and from which other nodes."""

    __slots__ = ("grad", "gradients", "leaf", "name", "owner", "parents", "shape", "time", "value")

    def __init__(
        self, name: str, value: Array, parents: list[Node], gradients: Sequence[Gradient]
    ) -> None:
        self.name = name
        self.shape: Shape = value.shape
        self.parents = parents
        self.gradients: Sequence[Gradient] | None = gradients  # one per parent, until freed
        self.time = next(_clock)
        self.leaf = False  # a trainable value, which outlives any one graph
        self.owner: Callable[[], Any] | None = None  # a weak reference to whoever wants `.grad`
        self.value = value if value.size <= SMALL and not _is_part(value) else None
        self.grad: Array | None = None


def _is_part(array: Array) -> bool:
    """Whether this is a view of a large array, so that keeping it would keep all that memory."""
    memory = array.base if array.device == "cpu" else array.buffer
    return getattr(memory, "size", 0) > SMALL


def backward(root: Node, grad: Array) -> list[tuple[Node, Array]]:
    """Send ``grad`` from ``root`` back through the graph; return it for leaves and owned nodes.

    A node may pass its gradient on only when all its users have added their shares. Users are
    always younger than what they use, so taking the youngest waiting node first is enough.
    """
    totals = {root: grad}
    waiting = [(-root.time, root)]
    wanted = []
    while waiting:
        _, node = heapq.heappop(waiting)
        grad = totals.pop(node)
        if node.gradients is None:
            raise RuntimeError(
                f"backward: the graph behind this {node.name} was freed by an earlier backward(); "
                "compute the loss again, or add the losses up and call backward() once"
            )
        for parent, gradient in zip(node.parents, node.gradients):  # noqa: B905 (one each)
            share = (watched("backward", node.name, gradient) if observers else gradient)(grad)
            if share.shape != parent.shape:
                share = unbroadcast(share, parent.shape)
            if parent in totals:
                totals[parent] = backend_for(share.device).map(np.add, totals[parent], share)
            else:
                totals[parent] = share
                if parent.parents:
                    heapq.heappush(waiting, (-parent.time, parent))
        if node.owner is not None:
            wanted.append((node, grad))
        if not node.leaf:
            node.gradients = None  # these functions are what keeps the activations alive
        if node.value is not None and not _is_part(grad):
            node.grad = grad
    return [*wanted, *totals.items()]  # what is left has nothing to pass on: the leaves


def unbroadcast(grad: Array, shape: Shape) -> Array:
    """A value that broadcasting used many times gets the sum of the gradients of its uses."""
    padded = (1,) * (grad.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != grad.shape[axis])
    return backend_for(grad.device).reduce(np.add, grad, axes).reshape(shape)
