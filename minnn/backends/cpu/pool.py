"""Max pooling. A *tap* is one position in the window, taken over all windows as a strided slice."""

from __future__ import annotations

import functools

import numpy as np

from minnn.backends.cpu.layout import full_like
from minnn.backends.interface import Array, Gradient, Pair, Window
from minnn.backends.select import masked


def max_pool(x: Array, window: Window, padding: Pair, training: bool) -> tuple[Array, Gradient]:
    (batch, channels, height, width), (py, px) = x.shape, padding
    shape = (batch, channels, height + 2 * py, width + 2 * px)
    inside = ..., slice(py, py + height), slice(px, px + width)
    if py or px:
        x, image = full_like(x, -np.inf, shape), x
        x[inside] = image
    (down, across), (kh, kw) = window.places(shape), window.kernel
    rows = [window.tap(0, ky, down) for ky in range(kh)]
    columns = [window.tap(1, kx, across) for kx in range(kw)]
    # Down and then across takes kh + kw passes, where tap by tap would take kh * kw.
    tallest = functools.reduce(np.maximum, [x[:, :, row] for row in rows])
    best = functools.reduce(np.maximum, [tallest[..., column] for column in columns])
    taps = [(..., row, column) for row in rows for column in columns]
    wins = _wins([x[tap] for tap in taps], best) if training else []  # while x is in the cache

    def gradient(grad: Array) -> Array:
        if grad.strides != best.strides:  # mixing memory orders would slow every pass below
            grad, given = np.empty_like(best), grad
            grad[...] = given
        if window.kernel == window.stride:  # each pixel is in one window, or beyond the last
            result = np.empty_like(best, shape=shape)
            result[:, :, rows[-1].stop :] = result[..., columns[-1].stop :] = 0
            for tap, won in zip(taps, wins, strict=True):
                masked(grad, won, out=result[tap])
        else:
            result = full_like(best, 0, shape)
            for tap, won in zip(taps, wins, strict=True):
                result[tap] += masked(grad, won)
        # A window of nothing but -inf leaves its gradient on the padding. Pass it to a pixel.
        if py:
            result[:, :, py] += result[:, :, :py].sum(2)
        if px:
            result[..., px] += result[..., :px].sum(3)
        return result[inside]

    return best, gradient


def _wins(taps: list[Array], best: Array) -> list[Array]:
    """For each tap, the windows in which it is the first to hold the maximum."""
    any_nan = np.isnan(best.max(initial=0))  # a NaN is its window's maximum, yet equals nothing
    wins, unclaimed = [], np.ones_like(best, bool)
    for tap in taps[:-1]:
        won = (tap == best) | np.isnan(tap) if any_nan else tap == best
        won &= unclaimed
        unclaimed ^= won
        wins.append(won)
    return [*wins, unclaimed]
