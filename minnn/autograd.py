"""Backpropagation: the graph of a computation, and the walk back through it.

Every op that a gradient must pass through leaves a *node* behind. The node names the nodes of the
op's inputs, its *parents*, and holds one *gradient function* for each. That function is one step of
the chain rule: given the gradient of the op's result, it returns the gradient of that input.
("The gradient of x" always means the partial derivatives of the loss with respect to x.)
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from minnn import errors
from minnn.backends import backend_for
from minnn.backends.interface import Array, Gradient, Shape
from minnn.observe import watched

#: Whether ops leave nodes behind. As a context variable, it has its own value in each thread.
recording = ContextVar("recording", default=True)
#: Numbers the nodes in the order in which they are made.
clock = itertools.count()


@contextmanager
def no_grad() -> Iterator[None]:
    """Record no graph inside this block: for updating weights, and for measuring a model."""
    with recording.set(False):
        yield


class Node:
    """How one value was made: by which op, and from which other nodes."""

    leaf = False  # whether the value is trained, as a weight is. It then outlives any one graph
    owner: Callable[[], Any] | None = None  # a weak reference to the tensor that wants `.grad`
    value: Array | None = None  # these two are only for drawing the graph
    grad: Array | None = None

    def __init__(self, name: str, shape: Shape, inputs: Sequence[tuple[Node, Gradient]]) -> None:
        self.name, self.shape, self.time = name, shape, next(clock)
        self.parents = [parent for parent, _ in inputs]
        self.grad_fns: list[Gradient] | None = [grad_fn for _, grad_fn in inputs]


def backward(root: Node, root_grad: Array) -> Iterator[tuple[Node, Array]]:
    """Send a gradient from ``root`` back through the graph, and yield each node with its own."""
    grads = {root: root_grad}
    for node in reversed(topological_order(root)):
        grad = grads.pop(node)
        for parent, grad_fn in zip(node.parents, node.grad_fns or [], strict=True):
            term = unbroadcast(watched("backward", node.name, grad_fn)(grad), parent.shape)
            if parent in grads:  # a value that was used several times gets a term from each use
                term = backend_for(term.device).map(np.add, grads[parent], term)
            grads[parent] = term
        if not node.leaf:
            node.grad_fns = None  # this frees the arrays that the gradient functions refer to
        yield node, grad


def topological_order(root: Node) -> list[Node]:
    """``root`` and all the nodes that it depends on, each of them after its parents.

    An op can only use values that already exist, so the order of creation is such an order.
    Walking it backwards, we reach a node only when all its uses have added their terms.
    """
    found, unvisited = {root}, [root]
    while unvisited:
        node = unvisited.pop()
        if node.grad_fns is None:
            raise RuntimeError(errors.GRAPH_FREED.format(node.name))
        new = set(node.parents) - found
        found |= new
        unvisited += new
    return sorted(found, key=lambda node: node.time)


def unbroadcast(grad: Array, shape: Shape) -> Array:
    """Sum a gradient over the axes along which broadcasting repeated a value of this shape."""
    if grad.shape == shape:
        return grad
    padded = (1,) * (grad.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != grad.shape[axis])
    return backend_for(grad.device).reduce(np.add, grad, axes).reshape(shape)
