"""Softmax, and the cross-entropy that is fused with it."""

from __future__ import annotations

import numpy as np

from minnn.backends.cpu.reduce import reduce
from minnn.backends.interface import Array


def softmax(x: Array, axis: int, beta: float, log: bool) -> Array:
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
    batch, classes = logits.shape
    if labels.view(np.uint64).max() >= classes:  # unsigned, a negative label is a huge one
        raise error
    log_probabilities = softmax(logits, 1, 1.0, log=True)
    correct = np.arange(batch), labels
    loss = log_probabilities[correct].sum() / -batch
    grad = np.exp(log_probabilities)
    grad[correct] -= 1
    grad /= batch
    return np.asarray(loss), grad
