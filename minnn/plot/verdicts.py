"""Reading a classifier's outputs as guesses, and its targets as labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.errors import ShapeError
from minnn.functional.elementwise import sigmoid
from minnn.functional.network import softmax
from minnn.plot.canvas import read


def probabilities(name: str, scores: object, logits: bool | None) -> NDArray[Any]:
    """(N, classes) probabilities, from logits or probabilities. One output is two classes."""
    values = read(scores).astype(np.float64)
    if values.ndim not in (1, 2) or not values.size:
        raise ShapeError(
            f"{name}: expected scores of shape (rows, classes), as minnn.predict returns them, "
            f"got {values.shape}"
        )
    if np.isnan(values).any() or np.isposinf(values).any():
        raise ValueError(f"{name}: the scores hold NaN or infinity; see minnn.detect_nan")
    if values.size == len(values):
        if logits is None:  # 0.3 means "yes" as a logit and "no" as a probability
            raise ValueError(
                f"{name}: say what the model's one output is: pass logits=True if it means class 1 "
                "above 0, as after nn.Linear, or logits=False if above 0.5, as after nn.Sigmoid. "
                "Predicted labels must be integers"
            )
        yes = (sigmoid(values).numpy() if logits else values).ravel()
        return np.stack([1 - yes, yes], axis=1)
    if logits is None:  # either way, each row gets the same class
        logits = not ((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=1e-3))
    return softmax(values).numpy() if logits else values


def are_labels(values: NDArray[Any]) -> bool:
    """Whether there is one whole number, 0 or more, for each row."""
    one_each = values.ndim > 0 and values.size == len(values) > 0
    return one_each and bool(
        np.isfinite(values).all() and (values >= 0).all() and not (values % 1).any()
    )


def true_labels(name: str, labels: object, rows: int) -> NDArray[Any]:
    """A label for each of the rows, from labels or from one-hot rows."""
    values = read(labels)
    if values.shape[:1] != (rows,):
        raise ShapeError(f"{name}: there are {rows} rows, but labels of shape {values.shape}")
    if values.ndim == 2 and values.shape[1] > 1:
        values = values.argmax(axis=1)
    if not are_labels(values):
        raise ValueError(f"{name}: the labels must be class numbers 0, 1, 2, ..., one for each row")
    return values.ravel().astype(np.int64)


def class_names(name: str, classes: Iterable[object] | None, count: int) -> list[str]:
    """The names given, if they are enough, and otherwise the classes' numbers."""
    names = [str(each) for each in (range(count) if classes is None else classes)]
    if len(names) < count:
        raise ValueError(f"{name}: there are {count} classes, but only {len(names)} names")
    return names
