"""Convolution and its gradients, by whichever algorithms ``conv_plan.py`` chooses.

x is (N, C, H, W) and weight is (F, C, kh, kw), or (N, F, C, kh, kw) for a bank per sample.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minnn.backends.interface import Array, Backend, Pair, Shape, Window
from minnn.errors import ShapeError
from minnn.ops import Result, once
from minnn.ops.checks import Size2d
from minnn.ops.conv_plan import Plan, plan_for
from minnn.ops.layout import embed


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
    plan = plan_for(backend, x.shape, weight.shape, size, stride, padding, dilation, algorithm)
    if bias is not None and bias.shape != plan.shape[1:2]:
        raise ShapeError(f"conv2d: expected a bias of shape {plan.shape[1:2]}, got {bias.shape}")

    def bank(rows: slice) -> Array:
        return weight[rows.start] if weight.ndim == 5 else weight

    def prepare(rows: slice) -> Any:
        if plan.forward.unroll is not None:
            return plan.forward.unroll(x[rows], plan.padding, plan.window)
        return _pad(backend, x[rows], plan.padding)

    # Both passes need it. Keep it, unless the batch is in pieces in order to save memory.
    whole = prepare(plan.pieces[0]) if len(plan.pieces) == 1 else None

    def padded(rows: slice) -> Any:
        return prepare(rows) if whole is None else whole

    def by_pieces(shape: Shape, compute: Callable[[slice], Array]) -> Array:
        if not plan.pieces:
            return backend.full_like(x, 0, shape)
        return _assemble(backend, shape, plan.pieces, compute)

    def for_x(grad: Array) -> Array:
        return by_pieces(
            x.shape, lambda r: _input_gradient(backend, plan, grad[r], bank(r), x[r].shape)
        )

    @once
    def shares(grad: Array) -> list[tuple[Array, Array | None]]:
        return [_parameter_gradients(plan, grad[rows], padded(rows)) for rows in plan.pieces]

    def total(parts: Iterable[Array]) -> Array:
        return functools.reduce(functools.partial(backend.map, np.add), parts)

    def for_weight(grad: Array) -> Array:
        if weight.ndim == 5 or not plan.pieces:
            return by_pieces(weight.shape, lambda rows: shares(grad)[rows.start][0][None])
        return total(share for share, _ in shares(grad))

    def for_bias(grad: Array) -> Array:
        if plan.forward.parameter_gradients is None or not plan.pieces:
            return backend.reduce(np.add, grad, (0, 2, 3)).reshape(-1)
        return total(share for _, share in shares(grad))

    y = by_pieces(plan.shape, lambda r: plan.forward.forward(padded(r), bank(r), bias, plan.window))
    return y, (for_x, for_weight, for_bias)


def _parameter_gradients(plan: Plan, grad: Array, padded: Any) -> tuple[Array, Array | None]:
    """The weight's gradient, and the bias's too if the algorithm finds it on the way."""
    window = plan.window
    if plan.forward.parameter_gradients is not None:
        return plan.forward.parameter_gradients(grad, padded, window)
    # Slide the gradient over the input, with channels and samples changing places.
    height, width = (window.tap(a, window.kernel[a] - 1, grad.shape[2 + a]).stop for a in (0, 1))
    used = padded[:, :, :height, :width].swapaxes(0, 1)
    sliding = Window(grad.shape[2:], stride=window.dilation, dilation=window.stride)
    return plan.for_weight.forward(used, grad.swapaxes(0, 1), None, sliding).swapaxes(0, 1), None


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
