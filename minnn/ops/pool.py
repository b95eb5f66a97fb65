"""Pooling: the maximum or the sum of each window."""

import numpy as np

from minnn.backends.interface import Array, Backend, Pair, Shape, Window
from minnn.errors import ShapeError
from minnn.ops import Result, windows
from minnn.ops.layout import along, embed
from minnn.ops.windows import Size2d


def geometry(
    name: str, shape: Shape, kernel_size: Size2d, stride: Size2d | None, padding: Size2d
) -> tuple[Window, Pair]:
    """The checked window and padding of a pool over images of ``shape``."""
    kernel = windows.pair(name, "kernel_size", kernel_size, 1)
    window = Window(kernel, kernel if stride is None else windows.pair(name, "stride", stride, 1))
    border = windows.pair(name, "padding", padding, 0)
    if 2 * border[0] > kernel[0] or 2 * border[1] > kernel[1]:
        raise ShapeError(f"{name}: padding {border} must be at most half the kernel {kernel}")
    windows.images(name, shape, window, border)
    return window, border


def max_pool2d(backend: Backend, x: Array, *, window: Window, padding: Pair) -> Result:
    """y = the largest pixel of each window"""
    y, to_winners = backend.max_pool(x, window, padding)
    return y, [to_winners]


def window_sum(
    backend: Backend, x: Array, *, axis: int, size: int, stride: int, padding: Pair
) -> Result:
    """y[i] = the sum over t < size of padded[i * stride + t], along one axis"""
    length = x.shape[axis]
    shape = (*x.shape[:axis], padding[0] + length + padding[1], *x.shape[axis + 1 :])
    inside = along(axis, slice(padding[0], padding[0] + length))
    padded = embed(backend, x, shape, inside) if any(padding) else x
    reach = (shape[axis] - size) // stride * stride + 1
    taps = [along(axis, slice(tap, tap + reach, stride)) for tap in range(size)]
    y = padded[taps[0]]
    for tap in taps[1:]:
        y = backend.map(np.add, y, padded[tap])

    def for_x(grad: Array) -> Array:
        total = embed(backend, grad, shape, taps[0])
        for tap in taps[1:]:
            backend.copy_into(total[tap], backend.map(np.add, total[tap], grad))
        return total[inside]

    return y, [for_x]
