"""Convolution and its gradients, by whichever algorithms ``conv_plan.py`` chooses.

x is (N, C, H, W) and weight is (F, C, kh, kw), or (N, F, C, kh, kw) for a bank per sample.
"""

import functools
from collections.abc import Callable

import numpy as np

from minnn.backends.interface import Array, Backend, Shape, Window
from minnn.errors import ShapeError
from minnn.ops import Result
from minnn.ops.conv_plan import Plan
from minnn.ops.windows import Size2d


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
    plan = Plan(
        backend, x.shape, weight.shape, x.dtype.itemsize, stride, padding, dilation, algorithm
    )
    if bias is not None and bias.shape != plan.shape[1:2]:
        raise ShapeError(f"conv2d: expected a bias of shape {plan.shape[1:2]}, got {bias.shape}")

    def filters(rows: slice) -> Array:
        return weight[rows.start] if weight.ndim == 5 else weight

    @functools.lru_cache(maxsize=1)  # a batch that is in one piece is padded only once
    def padded(rows: slice) -> Array:
        (py, px), (batch, channels, height, width) = plan.window.border, x[rows].shape
        inside = ..., slice(py, py + height), slice(px, px + width)
        return backend.pad(x[rows], (batch, channels, height + 2 * py, width + 2 * px), inside)

    def by_pieces(shape: Shape, compute: Callable[[slice], Array]) -> Array:
        if len(plan.pieces) == 1:
            return compute(plan.pieces[0])
        whole = backend.full_like(x, 0, shape)
        for rows in plan.pieces:
            backend.copy_into(whole[rows], compute(rows))
            padded.cache_clear()
        return whole

    def forward(rows: slice) -> Array:
        return plan.forward.convolve(padded(rows), filters(rows), bias, plan.window)

    def for_x(grad: Array) -> Array:
        return by_pieces(
            x.shape, lambda rows: input_gradient(backend, plan, grad[rows], filters(rows), x.shape)
        )

    def for_weight(grad: Array) -> Array:
        def of_piece(rows: slice) -> Array:
            return weight_gradient(plan, padded(rows), grad[rows])

        if weight.ndim == 5 or not plan.pieces:
            return by_pieces(weight.shape, lambda rows: of_piece(rows)[None])
        return functools.reduce(functools.partial(backend.map, np.add), map(of_piece, plan.pieces))

    def for_bias(grad: Array) -> Array:
        return backend.reduce(np.add, grad, (0, 2, 3)).reshape(-1)

    return by_pieces(plan.shape, forward), (for_x, for_weight, for_bias)


def input_gradient(backend: Backend, plan: Plan, grad: Array, weight: Array, x: Shape) -> Array:
    """This is a convolution too: the flipped filters slide over the result's gradient.

    That gradient gets a border of zeros, and more zeros wherever the stride skipped pixels.
    """
    window, (py, px), (height, width) = plan.window, plan.window.border, x[2:]
    top, left = window.span(0) - 1, window.span(1) - 1
    places = (window.tap(a, window.kernel[a] - 1, grad.shape[2 + a]) for a in (0, 1))
    shape = (*grad.shape[:2], height + 2 * py + top, width + 2 * px + left)
    spread = backend.pad(grad, shape, (..., *places))
    needed = spread[:, :, py : py + height + top, px : px + width + left]  # x's padding needs none
    flipped = weight[:, :, ::-1, ::-1].swapaxes(0, 1)
    sliding = window._replace(stride=(1, 1), border=(top - py, left - px), spacing=window.stride)
    return plan.for_input.convolve(needed, flipped, None, sliding)


def weight_gradient(plan: Plan, padded: Array, grad: Array) -> Array:
    """And so is this: the gradient slides over the input, with samples taken for channels."""
    window, algorithm = plan.window, plan.for_weight
    if algorithm.weight_gradient is not None:
        return algorithm.weight_gradient(padded, grad, window)
    height, width = (window.tap(a, window.kernel[a] - 1, grad.shape[2 + a]).stop for a in (0, 1))
    used = padded[:, :, :height, :width].swapaxes(0, 1)
    sliding = Window(grad.shape[2:], stride=window.dilation, dilation=window.stride)
    return algorithm.convolve(used, grad.swapaxes(0, 1), None, sliding).swapaxes(0, 1)
