"""Max pooling. A *tap* is one position in the window, taken over all windows as a strided slice."""

from __future__ import annotations

import numpy as np

from minnn.backends.cpu.layout import full_like
from minnn.backends.interface import Array, Gradient, Pair, Window
from minnn.backends.select import masked


def max_pool(x: Array, window: Window, padding: Pair) -> tuple[Array, Gradient]:
    (batch, channels, height, width), (py, px) = x.shape, padding
    shape = (batch, channels, height + 2 * py, width + 2 * px)
    inside = ..., slice(py, py + height), slice(px, px + width)
    if py or px:
        x, image = full_like(x, -np.inf, shape), x
        x[inside] = image
    (down, across), (kh, kw) = window.places(shape), window.kernel
    rows = [window.tap(0, ky, down) for ky in range(kh)]
    columns = [window.tap(1, kx, across) for kx in range(kw)]
    taps = [(..., row, column) for row in rows for column in columns]

    best, overtakes = x[taps[0]].copy("K"), []
    for tap in taps[1:]:
        overtakes.append(x[tap] > best)  # strictly, so that the first of equals stays ahead
        np.maximum(best, x[tap], out=best)
    return best, lambda grad: _gradient(grad, best, overtakes, taps, window, shape, padding)[inside]


def _gradient(
    grad: Array, best: Array, overtakes: list[Array], taps: list[Array],
    window: Window, shape: tuple[int, ...], padding: Pair,
) -> Array:  # fmt: skip
    if grad.strides != best.strides:  # mixing memory orders would slow every pass below
        grad, given = np.empty_like(best), grad
        grad[...] = given
    tiled = window.kernel == window.stride
    if tiled:  # each pixel is in one window, but for those beyond the last
        result = np.empty_like(best, shape=shape)
        result[:, :, taps[-1][1].stop :] = result[..., taps[-1][2].stop :] = 0
    else:
        result = full_like(best, 0, shape)

    unclaimed = np.ones_like(best, bool)  # the last tap that overtook the others won
    for tap, overtook in zip(taps[::-1], [*overtakes[::-1], unclaimed], strict=True):
        won = overtook & unclaimed
        unclaimed ^= won
        if tiled:
            masked(grad, won, out=result[tap])
        else:
            result[tap] += masked(grad, won)

    # A window of nothing but -inf leaves its gradient on the padding. Pass it to the first pixel.
    if py := padding[0]:
        result[:, :, py] += result[:, :, :py].sum(2)
    if px := padding[1]:
        result[..., px] += result[..., :px].sum(3)
    return result
