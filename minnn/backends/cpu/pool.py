"""Max pooling: first across each window's rows, then down, over whole strided slices."""

from __future__ import annotations

import numpy as np

from minnn.backends.cpu.layout import full_like
from minnn.backends.interface import Array, Gradient, Pair, Window
from minnn.backends.select import masked


def max_pool(x: Array, window: Window, padding: Pair) -> tuple[Array, Gradient]:
    across, undo_across = _max_along(x, 3, window.kernel[1], window.stride[1], padding[1])
    down, undo_down = _max_along(across, 2, window.kernel[0], window.stride[0], padding[0])
    return down, lambda grad: undo_across(undo_down(grad))


def _max_along(x: Array, axis: int, size: int, stride: int, padding: int) -> tuple[Array, Gradient]:
    def part(start: int, stop: int, step: int = 1) -> tuple[slice, ...]:
        return (slice(None),) * axis + (slice(start, stop, step),)

    length = x.shape[axis]
    inside = part(padding, padding + length)
    shape = (*x.shape[:axis], length + 2 * padding, *x.shape[axis + 1 :])
    if padding:
        padded = full_like(x, -np.inf, shape)
        padded[inside] = x
        x = padded
    reach = (shape[axis] - size) // stride * stride + 1
    taps = [part(tap, tap + reach, stride) for tap in range(size)]

    best, overtakes = x[taps[0]], []
    for tap in taps[1:]:
        overtakes.append(x[tap] > best)  # strictly, so that the first of equals stays ahead
        best = np.maximum(best, x[tap])

    def gradient(grad: Array) -> Array:
        """The last element that overtook the others won. What nobody claims goes to the first."""
        if grad.strides != best.strides:
            grad = full_like(best, 0) + grad
        result = full_like(best, 0, shape)
        for tap, overtook in zip(taps[:0:-1], overtakes[::-1], strict=True):
            result[tap] += masked(grad, overtook)
            grad = masked(grad, ~overtook)
        result[taps[0]] += grad
        if padding:  # only a window of nothing but -inf leaves anything on the padding
            result[part(padding, padding + 1)] += result[part(0, padding)].sum(axis, keepdims=True)
        return result[inside]

    return best, gradient
