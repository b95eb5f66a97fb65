"""Convolution: its geometry, its two gradients, and the choice of algorithm.

x is (N, C, H, W) and weight is (F, C, kh, kw), or (N, F, C, kh, kw) for a bank per sample.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from minnn.backends.interface import Array, Backend, Convolution, Pair, Shape, Window
from minnn.errors import ShapeError
from minnn.ops import Result, checks
from minnn.ops.checks import Size2d
from minnn.ops.layout import embed

#: A batch that would need more scratch than this is convolved in pieces.
SCRATCH_BYTES = 64 * 2**20


class Plan:
    """Everything about a convolution that follows from shapes, checked before anything runs."""

    def __init__(
        self,
        backend: Backend,
        x: Shape,
        weight: Shape,
        itemsize: int,
        stride: Size2d,
        padding: Size2d,
        dilation: Size2d,
        algorithm: str,
    ) -> None:
        if algorithm != "auto" and algorithm not in backend.CONVOLUTIONS:
            known = ", ".join(map(repr, ["auto", *backend.CONVOLUTIONS]))
            raise ValueError(f"conv2d: this device has no algorithm {algorithm!r}; it has {known}")
        if len(weight) not in (4, 5) or 0 in weight[-4:]:
            raise ShapeError(
                "conv2d: expected a weight of shape (F, C, kh, kw) or (N, F, C, kh, kw), "
                f"got {weight}"
            )
        self.window = Window(
            (weight[-2], weight[-1]),
            checks.pair("conv2d", "stride", stride, 1),
            checks.pair("conv2d", "dilation", dilation, 1),
        )
        self.padding = checks.pair("conv2d", "padding", padding, 0)
        padded = checks.images("conv2d", x, self.window, self.padding)
        if x[1] != weight[-3]:
            raise ShapeError(
                f"conv2d: the input {x} has {x[1]} channels but the weight {weight} expects "
                f"{weight[-3]}; images are (N, C, H, W), and in_channels must equal C"
            )
        if len(weight) == 5 and weight[0] != x[0]:
            raise ShapeError(f"conv2d: {x[0]} samples need {x[0]} filter banks, got {weight}")

        self.shape = (x[0], weight[-4], *self.window.places(padded))

        def choose(direction: str) -> Convolution:
            chosen = backend.choose_convolution(direction, padded, weight[-4:], self.window)
            return backend.CONVOLUTIONS[chosen if algorithm == "auto" else algorithm]

        def scratch(batch: int) -> int:
            piece = (batch, *padded[1:])
            copied = math.prod(piece) if any(self.padding) or self.forward.arrange else 0
            part = batch * math.prod(self.shape[1:]) if batch < x[0] else 0  # until it is copied
            return itemsize * (
                copied + part + self.forward.scratch(piece, weight[-4:], self.window)
            )

        self.forward, self.for_input, self.for_weight = map(choose, ("forward", "input", "weight"))
        self.batch = 1 if len(weight) == 5 else max(1, x[0])
        while self.batch > 1 and scratch(self.batch) > SCRATCH_BYTES:
            self.batch = (self.batch + 1) // 2
        self.scratch_bytes = scratch(self.batch)
        self.pieces = [slice(start, start + self.batch) for start in range(0, x[0], self.batch)]


def conv2d(
    backend: Backend,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    stride: Size2d,
    padding: Size2d,
    dilation: Size2d,
    algorithm: str,
) -> Result:
    """y[n, f, i, j] = bias[f] + the sum over c, u, v of
    weight[f, c, u, v] * padded[n, c, i * stride + u * dilation, j * stride + v * dilation]
    """
    size = x.dtype.itemsize
    plan = Plan(backend, x.shape, weight.shape, size, stride, padding, dilation, algorithm)
    if bias is not None and bias.shape != plan.shape[1:2]:
        raise ShapeError(f"conv2d: expected a bias of shape {plan.shape[1:2]}, got {bias.shape}")

    def bank(rows: slice) -> Array:
        return weight[rows.start] if weight.ndim == 5 else weight

    def prepare(rows: slice) -> Array:
        arrange = plan.forward.arrange
        return _pad(backend, arrange(x[rows]) if arrange else x[rows], plan.padding)

    # Both passes need it. Keep it, unless the batch is in pieces in order to save memory.
    whole = prepare(plan.pieces[0]) if len(plan.pieces) == 1 else None

    def padded(rows: slice) -> Array:
        return prepare(rows) if whole is None else whole

    def by_pieces(shape: Shape, compute: Callable[[slice], Array]) -> Array:
        if not plan.pieces:
            return backend.full_like(x, 0, shape)
        return _assemble(backend, shape, plan.pieces, compute)

    def for_x(grad: Array) -> Array:
        return by_pieces(
            x.shape, lambda r: _input_gradient(backend, plan, grad[r], bank(r), x[r].shape)
        )

    def for_weight(grad: Array) -> Array:
        def share(rows: slice) -> Array:
            return _weight_gradient(plan, grad[rows], padded(rows))

        if weight.ndim == 5 or not plan.pieces:
            return by_pieces(weight.shape, lambda rows: share(rows)[None])
        return functools.reduce(functools.partial(backend.map, np.add), map(share, plan.pieces))

    def for_bias(grad: Array) -> Array:
        return backend.reduce(np.add, grad, (0, 2, 3)).reshape(-1)

    y = by_pieces(plan.shape, lambda r: plan.forward.forward(padded(r), bank(r), bias, plan.window))
    return y, (for_x, for_weight, for_bias)


def _weight_gradient(plan: Plan, grad: Array, padded: Array) -> Array:
    """Slide the gradient over the input, with channels and samples changing places."""
    window = plan.window
    if plan.for_weight.weight_gradient is not None:
        return plan.for_weight.weight_gradient(grad, padded, window)
    height, width = (window.tap(a, window.kernel[a] - 1, grad.shape[2 + a]).stop for a in (0, 1))
    used = padded[:, :, :height, :width].swapaxes(0, 1)
    sliding = Window(grad.shape[2:], stride=window.dilation, dilation=window.stride)
    return plan.for_weight.forward(used, grad.swapaxes(0, 1), None, sliding).swapaxes(0, 1)


def _input_gradient(backend: Backend, plan: Plan, grad: Array, weight: Array, x: Shape) -> Array:
    """Slide the flipped filters over the gradient, with zeros where a stride skipped pixels."""
    window, (py, px) = plan.window, plan.padding
    padded = (x[0], x[1], x[2] + 2 * py, x[3] + 2 * px)
    if plan.for_input.input_gradient is not None:
        whole = plan.for_input.input_gradient(grad, weight, padded, window)
        return whole[:, :, py : py + x[2], px : px + x[3]]
    top, left = window.span(0) - 1, window.span(1) - 1
    places = (window.tap(a, window.kernel[a] - 1, grad.shape[2 + a]) for a in (0, 1))
    shape = (*grad.shape[:2], padded[2] + top, padded[3] + left)
    spread = embed(backend, grad, shape, (..., *places))
    needed = spread[:, :, py : py + x[2] + top, px : px + x[3] + left]
    flipped = weight[:, :, ::-1, ::-1].swapaxes(0, 1)
    return plan.for_input.forward(needed, flipped, None, window._replace(stride=(1, 1)))


def _pad(backend: Backend, x: Array, padding: Pair) -> Array:
    (batch, channels, height, width), (py, px) = x.shape, padding
    if not py and not px:
        return x
    inside = (..., slice(py, py + height), slice(px, px + width))
    return embed(backend, x, (batch, channels, height + 2 * py, width + 2 * px), inside)


def _assemble(
    backend: Backend, shape: Shape, pieces: list[slice], compute: Callable[[slice], Array]
) -> Array:
    """Each piece goes into place at once. Joining them at the end would hold the result twice."""
    first = compute(pieces[0])
    if len(pieces) == 1:
        return first
    whole = backend.empty_like(first, shape)  # in the memory order that the algorithm chose
    backend.copy_into(whole[pieces[0]], first)
    del first
    for rows in pieces[1:]:
        backend.copy_into(whole[rows], compute(rows))
    return whole
