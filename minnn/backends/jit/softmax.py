"""Softmax. A row is read three times, but only the first has to come from memory."""

import math
from typing import Any

import numpy as np

from minnn.backends.jit.kernel import Kernel, by_rows
from minnn.backends.jit.llvm import maximum, no_overlap, shift
from minnn.backends.jit.maths import exp
from minnn.backends.jit.reduce import add
from minnn.backends.runtime.array import DeviceArray


@Kernel
def softmax_of_rows(
    first: int, end: int, out: Any, x: Any, sign: Any, beta: Any, as_log: bool, length: int
) -> None:
    no_overlap()
    for row in range(first, end):
        scores, y = shift(x, row * length), shift(out, row * length)
        peak = sign * scores[0]
        for i in range(length):
            peak = maximum(peak, sign * scores[i])
        for i in range(length):  # with the largest score at 0, exp cannot overflow
            y[i] = exp((sign * scores[i] - peak) * beta)
        total = 0.0
        for i in range(length):
            total = add(total, y[i])
        scale = type(beta)(math.log(total) if as_log else 1 / total)
        for i in range(length):
            y[i] = (sign * scores[i] - peak) * beta - scale if as_log else y[i] * scale


def softmax(x: DeviceArray, axis: int, beta: float, log: bool) -> DeviceArray:
    rows, real = x.swapaxes(axis, -1).contiguous(), x.dtype.type
    out: DeviceArray = x.runtime.empty(rows.shape, x.dtype)
    plan = by_rows(softmax_of_rows, x.size // x.shape[axis], x.shape[axis], x.dtype, 8)
    plan.launch(out, rows, real(math.copysign(1, beta)), real(abs(beta)), np.bool_(log))
    return out.swapaxes(axis, -1)
