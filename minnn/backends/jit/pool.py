"""Max pooling, on images that lie as (H, C, W, N). A vector holds one pixel of several images."""

import functools
from typing import Any

import numpy as np

from minnn.backends.interface import Gradient, Pair, Shape, Window
from minnn.backends.jit.conv import as_images, empty_images
from minnn.backends.jit.kernel import Kernel, Plan, remembered
from minnn.backends.jit.llvm import as_written, filled, load, shift, store, typed, where
from minnn.backends.jit.tiles import lanes_of
from minnn.backends.runtime.array import DeviceArray

ONE = (0,)  # the offsets of a single vector


@functools.cache
def kernels(lanes: int) -> tuple[Kernel, Kernel]:
    """Both go through the *rows* of their result: one row of one channel of all the images.

    For each pixel of the result, ``down`` and ``across`` hold the first and the end of the pixels
    that it depends on. A winner is noted by its row-major position within its window.
    """

    def max_of_window(
        first: int, end: int, out: Any, winners: Any, x: Any, down: Any, across: Any,
        batch: int, channels: int, width: int, columns: int,
    ) -> None:  # fmt: skip
        for row in range(first, end):
            oy, channel = divmod(row, channels)
            top, bottom = down[2 * oy], down[2 * oy + 1]
            for ox in range(columns):
                left, right = across[2 * ox], across[2 * ox + 1]
                corner = shift(x, ((top * channels + channel) * width + left) * batch)
                for n in range(0, batch, lanes):
                    as_written()
                    best, winner = load(shift(corner, n), ONE, batch - n), filled(typed(x, 0), ONE)
                    for y in range(bottom - top):
                        for z in range(0 if y else 1, right - left):
                            as_written()
                            at = (y * channels * width + z) * batch + n
                            pixel = load(shift(corner, at), ONE, batch - n)
                            # Strictly, so that the first of equals stays ahead. A NaN beats all.
                            wins = (pixel > best) | ((pixel != pixel) & (best == best))
                            best = where(wins, pixel, best)
                            position = filled(typed(x, y * (right - left) + z), ONE)
                            winner = where(wins, position, winner)
                    at = (row * columns + ox) * batch + n
                    store(shift(out, at), best, batch - n)
                    store(shift(winners, at), winner, batch - n)

    def to_winners(
        first: int, end: int, out: Any, winners: Any, grad: Any, down: Any, across: Any,
        tops: Any, lefts: Any, batch: int, channels: int, width: int, columns: int,
    ) -> None:  # fmt: skip
        zero = filled(typed(out, 0), ONE)
        for row in range(first, end):
            y, channel = divmod(row, channels)
            for z in range(width):
                place, untouched = shift(out, (row * width + z) * batch), True
                for oy in range(down[2 * y], down[2 * y + 1]):
                    for ox in range(across[2 * z], across[2 * z + 1]):
                        left, right = lefts[2 * ox], lefts[2 * ox + 1]
                        position = (y - tops[2 * oy]) * (right - left) + z - left
                        own = filled(typed(out, position), ONE)
                        at = ((oy * channels + channel) * columns + ox) * batch
                        for n in range(0, batch, lanes):
                            as_written()
                            won = load(shift(winners, at + n), ONE, batch - n) == own
                            total = where(won, load(shift(grad, at + n), ONE, batch - n), zero)
                            if not untouched:
                                total = total + load(shift(place, n), ONE, batch - n)
                            store(shift(place, n), total, batch - n)
                        untouched = False
                for n in range(0, batch if untouched else 0, lanes):  # it lies in no window
                    store(shift(place, n), zero, batch - n)

    return Kernel(max_of_window), Kernel(to_winners)


def max_pool(x: DeviceArray, window: Window, padding: Pair) -> tuple[DeviceArray, Gradient]:
    whole = batch, channels, height, width = x.shape
    if batch < 4 and channels > 1:  # so few images would leave lanes empty, so channels fill them
        y, to_planes = max_pool(x.reshape((batch * channels, 1, height, width)), window, padding)
        planes, pooled = y.shape, (batch, channels, *y.shape[2:])
        return y.reshape(pooled), lambda grad: to_planes(grad.reshape(planes)).reshape(whole)
    shape, forward, backward = _plans(whole, window, padding, x.dtype)
    out, winners = empty_images(x, shape), empty_images(x, shape)
    forward.launch(out, winners, as_images(x))

    def gradient(grad: DeviceArray) -> DeviceArray:
        result = empty_images(grad, whole)
        backward.launch(result, winners, as_images(grad))
        return result

    return out, gradient


@remembered
def _plans(
    x: Shape, window: Window, padding: Pair, dtype: np.dtype[Any]
) -> tuple[Shape, Plan, Plan]:
    batch, channels, height, width = x
    places = window.places((height + 2 * padding[0], width + 2 * padding[1]))
    pixels, windows = [], []  # for each axis: the pixels of each window, the windows of each pixel
    for axis in (0, 1):
        first = np.arange(places[axis]) * window.stride[axis] - padding[axis]
        end, pixel = first + window.kernel[axis], np.arange(x[2 + axis])
        pixels.append(np.stack([first, end], axis=1).clip(0, x[2 + axis]))
        reach = [edge.searchsorted(pixel, "right") for edge in (end, first)]
        windows.append(np.stack(reach, axis=1))
    forward, backward = kernels(lanes_of(dtype))
    cost, sizes = 2 * width * max(batch, 8), (batch, channels, width, places[1])
    return (
        (batch, channels, *places),
        Plan(forward, places[0] * channels, cost, *pixels, *sizes),
        Plan(backward, height * channels, cost, *windows, *pixels, *sizes),
    )
