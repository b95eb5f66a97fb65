"""Losses: each measures how far a model's outputs are from their targets."""

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.ops import Result


def cross_entropy(backend: Backend, logits: Array, target: Array) -> Result:
    """y = the mean over the rows of -sum(target * log(softmax(logits)))

    A row of ``logits`` holds a raw score for each class, and a row of ``target`` a probability for
    each. With p = softmax(logits), the gradient of a row's loss comes to just p - target.
    The mean divides that by the number of rows.
    """
    log_p = backend.softmax(logits, axis=1, beta=1.0, log=True)
    y, (_, for_target) = nll_loss(backend, log_p, target)
    rows = logits.dtype.type(logits.shape[0])

    def for_logits(grad: Array) -> Array:
        total = backend.reduce(np.add, target, (1,))  # each row's sum, which is 1 for labels
        return backend.map(
            lambda g, log_p, target, total, rows: g * (np.exp(log_p) * total - target) / rows,
            grad, log_p, target, total, rows,
        )  # fmt: skip

    return y, (for_logits, for_target)


def nll_loss(backend: Backend, log_p: Array, target: Array) -> Result:
    """y = the mean over the rows of -sum(target * log_p), the negative log-likelihood"""
    rows = log_p.dtype.type(log_p.shape[0])
    # A class whose target is 0 adds nothing, even if its log_p is -inf.
    terms = backend.map(
        lambda log_p, target, rows: np.where(target == 0, 0, -target * log_p) / rows,
        log_p, target, rows,
    )  # fmt: skip
    return backend.reduce(np.add, terms, (0, 1)).reshape(()), (
        lambda grad: backend.map(lambda g, target, rows: -g * target / rows, grad, target, rows),
        lambda grad: backend.map(lambda g, log_p, rows: -g * log_p / rows, grad, log_p, rows),
    )


def labels_out_of_range(classes: int) -> ValueError:
    return ValueError(
        f"a label is out of range: with {classes} classes, labels run from 0 to {classes - 1}. To "
        "have a loss skip one, such as -100, give it ignore_index="
    )


def mse_loss(backend: Backend, prediction: Array, target: Array) -> Result:
    """y = (prediction - target) ** 2"""
    error = backend.map(np.subtract, prediction, target)
    return backend.map(np.square, error), (
        lambda grad: backend.map(lambda g, error: g * 2 * error, grad, error),
        lambda grad: backend.map(lambda g, error: -g * 2 * error, grad, error),
    )


def binary_cross_entropy(backend: Backend, p: Array, target: Array) -> Result:
    """y = -target * ln p - (1 - target) * ln(1 - p), with each logarithm held above -100"""
    _check_unit(backend, p, "binary_cross_entropy: probabilities must lie in [0, 1]; for raw "
                "scores use binary_cross_entropy_with_logits")  # fmt: skip
    _check_unit(backend, target, "binary_cross_entropy: targets must lie in [0, 1]")
    y = backend.map(lambda p, t: (t - 1) * _held(np.log1p(-p)) - t * _held(np.log(p)), p, target)
    return y, (
        lambda grad: backend.map(
            lambda g, p, t: (p - t) / np.maximum((1 - p) * p, 1e-12) * g, grad, p, target
        ),
        lambda grad: backend.map(
            lambda g, p: (_held(np.log1p(-p)) - _held(np.log(p))) * g, grad, p
        ),
    )


def binary_cross_entropy_with_logits(backend: Backend, x: Array, target: Array) -> Result:
    """y = binary_cross_entropy(sigmoid(x), target), in a form in which exp cannot overflow"""
    _check_unit(backend, target, "binary_cross_entropy_with_logits: targets must lie in [0, 1]")
    y = backend.map(lambda x, t: np.maximum(x, 0) - x * t + np.log1p(np.exp(-np.abs(x))), x, target)
    return y, (
        lambda grad: backend.map(lambda g, x, t: (1 / (1 + np.exp(-x)) - t) * g, grad, x, target),
        lambda grad: backend.map(lambda g, x: -g * x, grad, x),
    )


def _held(logarithm: Array) -> Array:
    return np.maximum(logarithm, -100)


def _check_unit(backend: Backend, x: Array, message: str) -> None:
    backend.check_range(backend.map(lambda x: (x < 0) | (x > 1), x), 0, 1, ValueError(message))
