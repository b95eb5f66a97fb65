"""Softmax.

Each row takes three passes: find the largest score, add up the exponentials of the scores minus
that (which cannot overflow), and normalise. The softmax kernels see x as (outer, length, inner).
"""

import math

import numpy as np

from minnn.backends.cuda.language import THREADS, Cells, blocks, cuda, divide
from minnn.backends.runtime import common
from minnn.backends.runtime.array import DeviceArray

#: Rows up to this length get one thread each, and longer ones a whole block.
SHORT = 64


@cuda.jit
def softmax_by_thread(out: Cells, x: Cells, sign: float, beta: float, log: bool) -> None:
    """Each thread does one row."""
    outer, inner = divide(cuda.grid(1), x.shape[2])
    if outer < x.shape[0]:
        peak = sign * x[outer, 0, inner]
        for i in range(1, x.shape[1]):
            peak = max(peak, sign * x[outer, i, inner])
        total = out.dtype.type(0)
        for i in range(x.shape[1]):
            total += math.exp((sign * x[outer, i, inner] - peak) * beta)
        for i in range(x.shape[1]):
            shifted = (sign * x[outer, i, inner] - peak) * beta
            out[outer, i, inner] = shifted - math.log(total) if log else math.exp(shifted) / total


@cuda.jit
def softmax_by_block(out: Cells, x: Cells, sign: float, beta: float, log: bool) -> None:
    """Each block does one row. Its threads pool their maxima, and then their sums, by halving."""
    peaks = cuda.shared.array(THREADS, out.dtype)
    totals = cuda.shared.array(THREADS, out.dtype)
    outer, inner = divide(cuda.blockIdx.x, x.shape[2])
    thread = cuda.threadIdx.x

    peak = sign * x[outer, 0, inner]
    for i in range(thread, x.shape[1], THREADS):
        peak = max(peak, sign * x[outer, i, inner])
    peaks[thread] = peak
    cuda.syncthreads()
    half = THREADS // 2
    while half > 0:
        if thread < half:
            peaks[thread] = max(peaks[thread], peaks[thread + half])
        cuda.syncthreads()
        half //= 2
    peak = peaks[0]

    total = out.dtype.type(0)
    for i in range(thread, x.shape[1], THREADS):
        total += math.exp((sign * x[outer, i, inner] - peak) * beta)
    totals[thread] = total
    cuda.syncthreads()
    half = THREADS // 2
    while half > 0:
        if thread < half:
            totals[thread] += totals[thread + half]
        cuda.syncthreads()
        half //= 2
    total = totals[0]

    for i in range(thread, x.shape[1], THREADS):
        shifted = (sign * x[outer, i, inner] - peak) * beta
        out[outer, i, inner] = shifted - math.log(total) if log else math.exp(shifted) / total


def softmax(x: DeviceArray, axis: int, beta: float, log: bool) -> DeviceArray:
    length, real = x.shape[axis], x.dtype.type
    shape = math.prod(x.shape[:axis]), length, math.prod(x.shape[axis + 1 :])
    rows, out = x.size // length, common.empty_like(x, shape)
    kernel, grid = (
        (softmax_by_thread, blocks(rows)) if length <= SHORT else (softmax_by_block, rows)
    )
    settings = real(math.copysign(1, beta)), real(abs(beta)), np.bool_(log)
    x.runtime.launch(kernel, grid, THREADS, out, x.reshape(shape), *settings)
    return out.reshape(x.shape)
