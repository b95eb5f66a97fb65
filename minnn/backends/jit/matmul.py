"""The matrix product: tables of offsets for the tiles of ``tiles.py``. Nothing is transposed."""

import math
from typing import Any

import numpy as np

from minnn.backends.interface import Shape
from minnn.backends.jit.kernel import Plan, offsets, remembered
from minnn.backends.jit.reduce import reduce
from minnn.backends.jit.tiles import dot_plan, lanes_of, outer_plan
from minnn.backends.runtime.array import DeviceArray, broadcast_strides

PART = 256


def matmul(a: DeviceArray, b: DeviceArray, bias: DeviceArray | None = None) -> DeviceArray:
    m, k, n = *a.shape[-2:], b.shape[-1]
    if (
        a.ndim == b.ndim == 2
        and bias is None
        and m * n <= min(32 * k, 2**16)
        and k >= 1024
        and not k % PART
    ):
        # A few long sums, as in a weight's gradient. Each core can then keep its part of the batch.
        parts = a.reshape((m, k // PART, PART)).swapaxes(0, 1), b.reshape((k // PART, PART, n))
        return reduce(np.add, matmul(*parts), (0,)).reshape((m, n))
    if a.strides[-1] != 1 and min(k, n) >= 256:  # many panels would walk down a's columns
        a = a.contiguous()
    shape, plan, swapped = _plan(a.shape, a.strides, b.shape, b.strides, a.dtype, bias is not None)
    out: DeviceArray = a.runtime.empty(shape, a.dtype)
    if plan is not None:
        plan.launch(out, *((b, a) if swapped else (a, b)), bias_or_zero(bias, a))
    return out


def bias_or_zero(bias: DeviceArray | None, x: DeviceArray) -> DeviceArray:
    if bias is None:
        zero: DeviceArray = x.runtime.constant(np.zeros, 1, x.dtype)
        return zero
    return bias if bias.strides == (1,) else bias.contiguous()


@remembered
def _plan(
    a: Shape, a_strides: Shape, b: Shape, b_strides: Shape, dtype: np.dtype[Any], bias: bool
) -> tuple[Shape, Plan | None, bool]:
    stack, (m, k), n = np.broadcast_shapes(a[:-2], b[:-2]), a[-2:], b[-1]
    shape, count = (*stack, m, n), math.prod(stack)
    if not count * m * n:
        return shape, None, False
    in_a, in_b = (
        offsets(*zip(stack, broadcast_strides(own[:-2], strides[:-2], len(stack)), strict=True))
        for own, strides in ((a, a_strides), (b, b_strides))
    )
    in_c, numbers = offsets((count, m * n)), np.arange(count)
    rows, columns = offsets((m, a_strides[-2])), offsets((n, b_strides[-1]))
    # Where k runs along memory in both, as in x @ weight.T, the other tile would have to gather b
    # one number at a time. That pays only if many rows use it, and the sums are short or very long.
    along_k = a_strides[-1] == b_strides[-2] == 1 and k >= lanes_of(dtype)
    if along_k and (m < 24 or n < 8 or (m < 96 and k >= 96) or 384 <= k <= 2048):
        groups = np.stack([in_c, numbers, numbers + 1], axis=1)
        runs = np.stack([in_a, in_b, np.full(count, k)], axis=1)
        return shape, dot_plan(dtype, groups, runs, rows, columns, bias), False
    left, right = (
        (in_a, rows, offsets((k, a_strides[-1]))),
        (in_b, columns, offsets((k, b_strides[-2]))),
    )
    if swapped := n == 1 and not bias:  # one column would fill one lane, so compute it as a row
        left, right = right, left
    lines = np.stack([in_c, left[0], right[0], 0 * in_c], axis=1)
    return shape, outer_plan(dtype, lines, left[1], left[2], right[2], right[1], 0, bias), swapped
