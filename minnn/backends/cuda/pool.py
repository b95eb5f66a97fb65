"""Max pooling. Each pair of numbers is (down, across)."""

import numpy as np

from minnn.backends.cuda.language import THREADS, Cells, blocks, cuda, divide, unravel
from minnn.backends.interface import Gradient, Pair, Window
from minnn.backends.runtime import common
from minnn.backends.runtime.array import DeviceArray


@cuda.jit
def max_of_window(
    out: Cells, winners: Cells, x: Cells, kh: int, kw: int, sy: int, sx: int, py: int, px: int
) -> None:
    """Each thread searches the part of one window that is in the image, and notes the winner."""
    i = cuda.grid(1)
    if i < out.size:
        sample, channel, row, column = unravel(i, out.shape)
        top, left = max(row * sy - py, 0), max(column * sx - px, 0)
        best, winner = x[sample, channel, top, left], top * x.shape[3] + left
        for y in range(top, min(row * sy - py + kh, x.shape[2])):
            for across in range(left, min(column * sx - px + kw, x.shape[3])):
                pixel = x[sample, channel, y, across]
                # Strictly, so that the first of equals stays ahead. A NaN beats every number.
                if pixel > best or (pixel != pixel and best == best):
                    best, winner = pixel, y * x.shape[3] + across
        out[sample, channel, row, column], winners[sample, channel, row, column] = best, winner


@cuda.jit
def to_winners(
    out: Cells, winners: Cells, grad: Cells, kh: int, kw: int, sy: int, sx: int, py: int, px: int
) -> None:
    """Each thread collects, for one pixel, the gradients of the windows that it won."""
    i = cuda.grid(1)
    if i < out.size:
        sample, channel, y, across = unravel(i, out.shape)
        first_row, first_column = max(y + py - kh + sy, 0), max(across + px - kw + sx, 0)
        rows = min(divide(y + py, sy)[0] + 1, grad.shape[2])
        columns = min(divide(across + px, sx)[0] + 1, grad.shape[3])
        total = out.dtype.type(0)
        for row in range(divide(first_row, sy)[0], rows):
            for column in range(divide(first_column, sx)[0], columns):
                if winners[sample, channel, row, column] == y * out.shape[3] + across:
                    total += grad[sample, channel, row, column]
        out[sample, channel, y, across] = total


def max_pool(x: DeviceArray, window: Window, padding: Pair) -> tuple[DeviceArray, Gradient]:
    runtime, shape = x.runtime, x.shape
    places = window.places((shape[2] + 2 * padding[0], shape[3] + 2 * padding[1]))
    out = common.empty_like(x, (*shape[:2], *places))
    winners = runtime.empty(out.shape, np.dtype(np.int32))
    geometry = [np.int64(number) for number in (*window.kernel, *window.stride, *padding)]
    runtime.launch(max_of_window, blocks(out.size), THREADS, out, winners, x, *geometry)

    def gradient(grad: DeviceArray) -> DeviceArray:
        result = common.empty_like(grad, shape)
        runtime.launch(to_winners, blocks(result.size), THREADS, result, winners, grad, *geometry)
        return result

    return out, gradient
