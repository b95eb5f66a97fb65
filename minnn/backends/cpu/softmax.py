"""Softmax, and the cross-entropy that is fused with it."""

from typing import Any

import numpy as np

from minnn.backends.cpu.reduce import reduce
from minnn.backends.interface import Array


def softmax(x: Array, axis: int, beta: float, log: bool) -> Array:
    x = _in_long_runs(x, axis)
    # Subtracting the largest score changes nothing on paper, and keeps exp from overflowing.
    shifted = x - reduce(np.maximum if beta >= 0 else np.minimum, x, (axis,))
    if beta != 1:
        shifted *= beta
    if log:
        shifted -= np.log(reduce(np.add, np.exp(shifted), (axis,)))
        return shifted
    np.exp(shifted, out=shifted)
    shifted /= reduce(np.add, shifted, (axis,))
    return shifted


def cross_entropy(logits: Array, labels: Array, error: Exception) -> tuple[Array, Array]:
    batch, logits = len(logits), _in_long_runs(logits, 1)
    shifted = logits - np.maximum.reduce(logits, 1, keepdims=True)
    order: Any = "F" if shifted.flags.fnc else "C"
    try:  # where in memory each row's correct class is
        correct = np.ravel_multi_index((np.arange(batch), labels), logits.shape, order=order)
    except ValueError:
        raise error from None
    picked = shifted.ravel(order).take(correct)
    grad = np.exp(shifted, out=shifted)
    totals = reduce(np.add, grad, (1,))
    loss = np.add.reduce(np.log(totals.ravel()) - picked) / batch
    grad /= totals * batch  # the softmax, less 1 at each label, over the number of rows
    grad.ravel(order)[correct] -= 1 / batch
    return np.asarray(loss), grad


def _in_long_runs(x: Array, axis: int) -> Array:
    """NumPy starts a loop for each run of memory, so a few classes should not be innermost."""
    if x.strides[axis] == x.itemsize and x.shape[axis] <= 32 and x.size > 512:
        return x.swapaxes(0, axis).copy().swapaxes(0, axis)
    return x
