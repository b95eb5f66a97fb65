"""Losses. Those that compare element by element are averaged by ``mean`` afterwards."""

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.errors import ShapeError
from minnn.ops import Result


def cross_entropy(backend: Backend, logits: Array, labels: Array, *, smoothing: float) -> Result:
    """y = the mean over rows i of -log_softmax(logits)[i, labels[i]]"""
    error = check_labels("cross_entropy", logits.shape, labels)
    # The gradient, (softmax - one_hot) / rows, is a by-product of the forward pass.
    loss, slope = backend.cross_entropy(logits, labels, error)
    if smoothing:
        loss, slope = _smoothed(backend, logits, loss, slope, smoothing)
    return loss, [lambda grad: backend.map(np.multiply, slope, grad)]


def _smoothed(
    backend: Backend, logits: Array, loss: Array, slope: Array, smoothing: float
) -> tuple[Array, Array]:
    """Blend a loss and its slope with those against a target that is even over the classes."""
    log_p, real = backend.softmax(logits, 1, 1.0, log=True), logits.dtype.type
    total = backend.reduce(np.add, log_p, (0, 1)).reshape(())
    kept = real(1 - smoothing)
    per_row, per_class = real(smoothing / logits.shape[0]), real(smoothing / logits.size)
    loss = backend.map(
        lambda loss, total, kept, per_class: loss * kept - total * per_class,
        loss, total, kept, per_class,
    )  # fmt: skip
    return loss, backend.map(
        lambda slope, log_p, kept, per_row, per_class: (
            slope * kept + np.exp(log_p) * per_row - per_class
        ),
        slope, log_p, kept, per_row, per_class,
    )  # fmt: skip


def nll_loss(backend: Backend, log_probabilities: Array, labels: Array) -> Result:
    """y = the mean over rows i of -log_probabilities[i, labels[i]]"""
    error = check_labels("nll_loss", log_probabilities.shape, labels)
    shape, rows = log_probabilities.shape, log_probabilities.dtype.type(-labels.size)
    backend.check_range(labels, 0, shape[1], error)
    correct = backend.map(
        lambda row, label, classes: row * classes + label,
        backend.positions_like(labels), labels, np.int64(shape[1]),
    )  # fmt: skip
    total = backend.reduce(np.add, backend.take_rows(log_probabilities.reshape(-1), correct), (0,))

    def for_input(grad: Array) -> Array:
        result = backend.full_like(grad, 0, (shape[0] * shape[1],))
        share = backend.broadcast_to(backend.map(np.divide, grad, rows), correct.shape)
        backend.put_rows(result, correct, share, add=False)
        return result.reshape(shape)

    return backend.map(np.divide, total.reshape(()), rows), [for_input]


def check_labels(name: str, scores: tuple[int, ...], labels: Array) -> ValueError:
    """Check the shapes, and return the error for labels out of range, which only a device sees."""
    if len(scores) != 2 or 0 in scores:
        raise ShapeError(
            f"{name}: expected scores of shape (rows, classes), at least one of each, got "
            f"{scores}; for a single example use scores[None]"
        )
    if labels.shape != scores[:1]:
        raise ShapeError(
            f"{name}: scores of shape {scores} need labels of shape {scores[:1]}, got "
            f"{labels.shape}; flatten a column with reshape(-1), and make one-hot rows floats"
        )
    if scores[1] == 1:
        raise ShapeError(
            f"{name}: with one output per row the loss is always 0; give the model one output "
            "per class, or use binary_cross_entropy_with_logits"
        )
    return labels_out_of_range(scores[1])


def labels_out_of_range(classes: int) -> ValueError:
    return ValueError(
        f"a label is out of range: with {classes} classes, labels run from 0 to {classes - 1}"
    )


def mse_loss(backend: Backend, prediction: Array, target: Array) -> Result:
    """y = (prediction - target) ** 2"""
    error = backend.map(np.subtract, prediction, target)
    return backend.map(np.square, error), (
        lambda grad: backend.map(lambda g, error: g * error * 2, grad, error),
        lambda grad: backend.map(lambda g, error: g * error * -2, grad, error),
    )


def binary_cross_entropy(backend: Backend, p: Array, target: Array) -> Result:
    """y = -target * ln p - (1 - target) * ln(1 - p), with each logarithm held above -100"""
    _check_unit(backend, p, "binary_cross_entropy: probabilities must lie in [0, 1]; for raw "
                "scores use binary_cross_entropy_with_logits")  # fmt: skip
    _check_unit(backend, target, "binary_cross_entropy: targets must lie in [0, 1]")
    y = backend.map(lambda p, t: (t - 1) * _held(_log1p(-p)) - t * _held(np.log(p)), p, target)
    return y, (
        lambda grad: backend.map(
            lambda g, p, t: (p - t) / np.maximum((1 - p) * p, 1e-12) * g, grad, p, target
        ),
        lambda grad: backend.map(lambda g, p: (_held(_log1p(-p)) - _held(np.log(p))) * g, grad, p),
    )


def binary_cross_entropy_with_logits(backend: Backend, x: Array, target: Array) -> Result:
    """y = binary_cross_entropy(sigmoid(x), target), in a form in which exp cannot overflow"""
    _check_unit(backend, target, "binary_cross_entropy_with_logits: targets must lie in [0, 1]")
    y = backend.map(lambda x, t: np.maximum(x, 0) - x * t + _log1p(np.exp(-np.abs(x))), x, target)
    return y, (
        lambda grad: backend.map(lambda g, x, t: (1 / (1 + np.exp(-x)) - t) * g, grad, x, target),
        lambda grad: backend.map(lambda g, x: -g * x, grad, x),
    )


def _log1p(x: Array) -> Array:
    """ln(1 + x), with what the sum rounded away put back. NumPy's log1p can be far slower."""
    rounded = 1 + x
    return np.log(rounded) + (x - (rounded - 1)) / np.maximum(rounded, 0.5)


def _held(logarithm: Array) -> Array:
    return np.maximum(logarithm, -100)


def _check_unit(backend: Backend, x: Array, message: str) -> None:
    backend.check_range(backend.map(lambda x: (x < 0) | (x > 1), x), 0, 1, ValueError(message))
