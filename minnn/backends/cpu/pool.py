"""Max pooling. A *tap* is one position in the window, taken in all the windows at once."""

import functools

import numpy as np

from minnn.backends.cpu.basics import quietly
from minnn.backends.interface import Array, Gradient, Pair, Window


def max_pool(x: Array, window: Window, padding: Pair) -> tuple[Array, Gradient]:
    (batch, channels, height, width), (py, px) = x.shape, padding
    inside = ..., slice(py, py + height), slice(px, px + width)
    padded = np.full_like(x, -np.inf, shape=(batch, channels, height + 2 * py, width + 2 * px))
    padded[inside] = x
    is_pixel = np.pad(np.ones((height, width), bool), [(py, py), (px, px)])
    taps = [window.pixels(u, v, padded.shape) for u, v in np.ndindex(window.kernel)]
    y = functools.reduce(np.maximum, [padded[tap] for tap in taps])

    @quietly
    def gradient(grad: Array) -> Array:
        """Each window's gradient goes to the first pixel that holds its maximum."""
        result, undecided = np.zeros_like(padded), np.ones_like(y, bool)
        for tap in taps:
            # A NaN is the maximum of its window, though it equals nothing.
            wins = ((padded[tap] == y) | np.isnan(padded[tap])) & is_pixel[tap] & undecided
            result[tap] += np.where(wins, grad, 0)
            undecided &= ~wins
        return result[inside]

    return y, gradient
