"""Max pooling. A *tap* is one position in the window, taken over all windows as a strided slice."""

import numpy as np

from minnn.backends.cpu.layout import empty_in_order, full_like, in_order_of, memory_order
from minnn.backends.interface import Array, Gradient, Pair, Window
from minnn.backends.select import masked

#: Rows or samples are pooled about this many pixels at a time, which then stay in the cache.
BLOCK = 200_000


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

    best = np.empty_like(x, shape=(batch, channels, down, across))
    if training:  # a mask for each tap, laid out like `best`
        order = [0, *(1 + axis for axis in memory_order(best))]
        wins = empty_in_order((len(taps), *best.shape), order, bool)
    batch_inside = best.strides[0] < best.strides[3]  # as a convolution leaves it
    count = down if batch_inside else batch
    step = max(1, BLOCK * count // max(1, x.size))
    parts = [slice(first, first + step) for first in range(0, count, step)]
    blocks = [np.s_[..., part, :] if batch_inside else np.s_[..., part, :, :, :] for part in parts]
    for block in blocks:
        # Down and then across takes kh + kw passes, where tap by tap would take kh * kw.
        tallest = _largest([x[:, :, row][block] for row in rows])
        _largest([tallest[..., column] for column in columns], out=best[block])
        if training:
            _find_wins([x[tap][block] for tap in taps], best[block], out=wins[block])

    def gradient(grad: Array) -> Array:
        grad = in_order_of(best, grad)
        if window.kernel == window.stride and batch_inside:  # or a run would be a window wide
            result = np.empty_like(best, shape=shape)
            _fill_tiles(result, grad, wins.reshape(kh, kw, *best.shape))
        else:
            result = full_like(best, 0, shape)
            for block in blocks:
                for tap, won in zip(taps, wins, strict=True):
                    result[tap][block] += masked(grad[block], won[block])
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


def _find_wins(taps: list[Array], best: Array, out: Array) -> None:
    """For each tap, the windows in which it is the first to hold the maximum."""
    any_nan = np.isnan(best.max(initial=0))  # a NaN is its window's maximum, yet equals nothing
    unclaimed = out[-1]  # the last tap gets what the others leave
    unclaimed.fill(True)
    for tap, won in zip(taps[:-1], out[:-1], strict=True):
        np.equal(tap, best, out=won)
        if any_nan:
            won |= np.isnan(tap)
        won &= unclaimed
        unclaimed ^= won


def _fill_tiles(result: Array, grad: Array, wins: Array) -> None:
    """Where the windows lie side by side, one pass from start to end writes every pixel."""
    kh, kw, batch, channels, down, across = wins.shape
    result[:, :, down * kh :] = result[..., across * kw :] = 0  # beyond the last window
    tiles = result[:, :, : down * kh, : across * kw].reshape(batch, channels, down, kh, across, kw)
    operands = grad[:, :, :, None, :, None], wins.transpose(2, 3, 4, 0, 5, 1), tiles
    masked(*[each.transpose(memory_order(tiles)) for each in operands])
