"""Max pooling. A *tap* is one position in the window, taken over all windows as a strided slice."""

from __future__ import annotations

import numpy as np

from minnn.backends.cpu.layout import full_like, in_order_of
from minnn.backends.interface import Array, Gradient, Pair, Window
from minnn.backends.select import masked

#: Channels are pooled about this many pixels at a time, which then stay in the cache.
BLOCK = 400_000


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
    taps = [(..., row, column) for row in rows for column in columns]

    best, wins = np.empty_like(x, shape=(batch, channels, down, across)), []
    step = max(1, BLOCK * channels // max(1, x.size))
    blocks = [np.s_[:, first : first + step] for first in range(0, channels, step)]
    for block in blocks:
        # Down and then across takes kh + kw passes, where tap by tap would take kh * kw.
        tallest = _largest([x[block][:, :, row] for row in rows])
        _largest([tallest[..., column] for column in columns], out=best[block])
        if training:
            wins.append(_wins([x[block][tap] for tap in taps], best[block]))

    def gradient(grad: Array) -> Array:
        grad = in_order_of(best, grad)
        tiled = window.kernel == window.stride
        if tiled:  # each pixel is in one window, but for those beyond the last
            result = np.empty_like(best, shape=shape)
            result[:, :, rows[-1].stop :] = result[..., columns[-1].stop :] = 0
        else:
            result = full_like(best, 0, shape)
        for block, masks in zip(blocks, wins, strict=True):
            for tap, won in zip(taps, masks, strict=True):
                if tiled:
                    masked(grad[block], won, out=result[block][tap])
                else:
                    result[block][tap] += masked(grad[block], won)
        # A window of nothing but -inf leaves its gradient on the padding. Pass it to a pixel.
        if py:
            result[:, :, py] += result[:, :, :py].sum(2)
        if px:
            result[..., px] += result[..., :px].sum(3)
        return result[inside]

    return best, gradient


def _largest(parts: list[Array], out: Array | None = None) -> Array:
    out = np.maximum(parts[0], parts[-1], out=out)
    for part in parts[1:-1]:
        np.maximum(out, part, out=out)
    return out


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
