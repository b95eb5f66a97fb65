"""Convolution by the Fourier transform, whose cost does not grow with the kernel."""

import math

import numpy as np

from minnn.backends.cpu.basics import quietly
from minnn.backends.interface import Array, Pair, Shape, Window

#: The side of a tile, unless the kernel needs a larger one.
TILE = 32


@quietly
def fft(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """Sliding a filter over an image multiplies their spectra, frequency by frequency."""
    down, across = window.places(x.shape)
    everywhere = _correlate(x, _spectra(weight, window, x.shape[2:]), x.shape[2:])
    out = everywhere[:, :, window.tap(0, 0, down), window.tap(1, 0, across)].copy()
    return add_bias(out, bias)


@quietly
def fft_tiling(x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
    """The same on overlapping tiles, so that the spectra stay small however large the image."""
    size = _tile(x.shape, window)
    spectra = _spectra(weight, window, size)
    (down, across), (rows, columns) = window.places(x.shape), window.places(size)
    out = np.empty((len(x), len(weight), down, across), x.dtype)
    for row in range(0, down, rows):
        for column in range(0, across, columns):
            top, left = row * window.stride[0], column * window.stride[1]
            tile = x[:, :, top : top + size[0], left : left + size[1]]
            part = out[:, :, row : row + rows, column : column + columns]
            wanted = window.tap(0, 0, part.shape[2]), window.tap(1, 0, part.shape[3])
            part[...] = _correlate(tile, spectra, size)[:, :, wanted[0], wanted[1]]
    return add_bias(out, bias)


def add_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += bias[:, None, None]
    return y


def _spectra(weight: Array, window: Window, size: Pair) -> Array:
    """The filters' spectra, conjugated because a network's "convolution" does not flip them."""
    spread = np.zeros((*weight.shape[:2], window.span(0), window.span(1)), weight.dtype)
    spread[:, :, :: window.dilation[0], :: window.dilation[1]] = weight
    return np.fft.rfft2(spread, size, norm="ortho").conj() * math.sqrt(size[0] * size[1])


def _correlate(x: Array, spectra: Array, size: Pair) -> Array:
    """The window at every pixel. Those that run off the edge wrap round, and are never used."""
    product = np.einsum("nchw,fchw->nfhw", np.fft.rfft2(x, size, norm="ortho"), spectra)
    return np.fft.irfft2(product, size, norm="ortho")


def _tile(x: Shape, window: Window) -> Pair:
    height, width = (min(x[2 + axis], max(TILE, 2 * window.span(axis))) for axis in (0, 1))
    return height, width


def _spectra_scratch(x: Shape, weight: Shape, size: Shape) -> int:
    """The filters' spectra, and the most that a step of ``_correlate`` holds beside them."""
    (batch, channels), filters = x[:2], weight[0]
    spectrum = 2 * size[0] * (size[1] // 2 + 1)
    steps = max(2 * channels, channels + filters, 3 * filters)
    return spectrum * (filters * channels + max(batch * steps, filters * channels))


def fft_scratch(x: Shape, weight: Shape, window: Window) -> int:
    result = x[0] * weight[0] * math.prod(window.places(x))  # made only after the peak
    return max(0, _spectra_scratch(x, weight, x[2:]) - result)


def fft_tiling_scratch(x: Shape, weight: Shape, window: Window) -> int:
    return _spectra_scratch(x, weight, _tile(x, window))
