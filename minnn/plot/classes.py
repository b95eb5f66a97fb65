"""How a classifier divides its classes: the confusion matrix and the decision boundary."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from minnn import nn
from minnn.errors import ShapeError
from minnn.nn.summary import home
from minnn.plot.canvas import legend, literal, new_figure, points, read, style, whole
from minnn.plot.verdicts import are_labels, class_names, probabilities, true_labels
from minnn.tensor import Operand, Tensor
from minnn.training import predict
from minnn.training.measure import threshold

MOST_CLASSES = 2000


def confusion(
    scores: Operand,
    labels: Operand,
    classes: Iterable[object] | None = None,
    ax: Axes | None = None,
    *,
    logits: bool | None = None,
) -> Figure:
    """How often each true class (a row) was taken for each class (a column).

    ``scores`` are the model's outputs, or the predicted labels. ``classes`` names the labels.
    The shade is the fraction of the row, so that a rare class shows as clearly as a common one.
    For a model with one output, ``logits`` says whether that is a logit or a probability.
    """
    name, given = "plot.confusion", read(scores)
    # Whole floats could be logits, but 0 and 1 give the same classes however they are read.
    if logits is None and are_labels(given) and (given.dtype.kind != "f" or given.max() <= 1):
        guesses, outputs = given.ravel().astype(np.int64), int(given.max()) + 1
    else:
        chances = probabilities(name, given, logits)
        guesses, outputs = chances.argmax(axis=1), chances.shape[1]
    truth = true_labels(name, labels, len(guesses))
    names = class_names(name, classes, _few(name, max(outputs, truth.max() + 1)))
    size = _few(name, len(names))
    counts = np.zeros((size, size), np.int64)
    np.add.at(counts, (truth, guesses), 1)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    names = [literal(each, 18) for each in names]
    longest = max(map(len, names))
    side = min(max(3.5, 1.2 + 0.42 * size), 9) + 0.08 * longest
    ax = ax or new_figure(side * 1.05 + 0.9, side).subplots()
    # On a straight scale, the few mistakes of a good model would all be white.
    image = ax.imshow(fractions, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
    bar = ax.inset_axes((1.03, 0, 0.04, 1))
    ax.figure.colorbar(
        image, bar, label="fraction of the true class", ticks=[0, 0.05, 0.25, 0.5, 1],
        format=PercentFormatter(xmax=1, decimals=0),
    )  # fmt: skip
    cell = max(min(points(ax)) - 4 * longest, 50) / size
    ticks = range(0, size, math.ceil(12 / cell))
    upright = 6 * longest < cell * ticks.step
    ax.set_xticks(ticks, names[:: ticks.step], rotation=0 if upright else 90, fontsize=9)
    ax.set_yticks(ticks, names[:: ticks.step], fontsize=9)
    ax.set(xlabel="predicted class", ylabel="true class")
    ax.set_title(f"{counts.trace():,} of {len(truth):,} correct ({np.mean(truth == guesses):.1%})")
    font = min(10, 1.3 * cell / max(2, len(str(counts.max()))))
    for row, column in np.argwhere(counts) if font >= 4.5 else ():
        colour = "white" if fractions[row, column] > 0.35 else "black"
        ax.text(column, row, counts[row, column], ha="center", va="center", size=font, c=colour)
    return whole(ax)


def decision_boundary(
    model: nn.Layer,
    x: Operand,
    y: Operand,
    ax: Axes | None = None,
    *,
    resolution: int = 150,
    logits: bool | None = None,
) -> Figure:
    """The class that the model gives each place in the plane, under the points x of shape (N, 2).

    The model is run on a grid of ``resolution`` by ``resolution`` places, on its own device.
    ``logits`` is as in ``confusion``; the last layer settles it if that is a Linear or a Sigmoid.
    """
    name, places = "plot.decision_boundary", read(x)
    if places.shape[1:] != (2,) or not places.size or not np.isfinite(places).all():
        raise ShapeError(
            f"{name}: expected finite points in a plane, of shape (N, 2), got {places.shape}; "
            "train a model on two of the features, as in x[:, :2]"
        )
    truth = true_labels(name, y, len(places))
    classes = _few(name, truth.max() + 1)
    low, high = places.min(axis=0).astype(float), places.max(axis=0).astype(float)
    margin = np.where(high > low, 0.08 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, resolution).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    if logits is None and (border := threshold(model)) is not None:
        logits = border == 0
    scores = predict(model, Tensor(grid, device=home(model)), batch_size=4096)
    chances = probabilities(name, scores, logits)
    winners = chances.argmax(axis=1).reshape(resolution, resolution)

    ax = ax or new_figure(5.4 + 0.9 * (min(classes, 60) // 16), 4.4).subplots()
    tints = 0.75 + 0.25 * np.array([to_rgb(style(n)["color"]) for n in range(chances.shape[1])])
    extent = across[0], across[-1], up[0], up[-1]
    ax.imshow(tints[winners], origin="lower", extent=extent, aspect="auto")
    for winner in np.unique(winners)[1:]:
        # How far a class is ahead of its best rival is zero on the edge of its region.
        lead = chances[:, winner] - np.delete(chances, winner, axis=1).max(axis=1)
        ax.contour(across, up, lead.reshape(winners.shape), [0], colors="0.3", linewidths=0.8)
    entries: list[tuple[Any, str]] = []
    for label in np.unique(truth):
        own = places[truth == label]
        dots = ax.scatter(own[:, 0], own[:, 1], s=20, ec="white", lw=0.4, **style(label))
        entries.append((dots, str(label)))
    if len(entries) <= 56:  # beyond that, colours and markers come again
        columns = math.ceil(len(entries) / 15)
        legend(ax, entries, title="class", loc="upper left", bbox_to_anchor=(1, 1), ncols=columns)
    ax.set(xlabel="x[:, 0]", ylabel="x[:, 1]", title="the predicted class, under the true ones")
    return whole(ax)


def _few(name: str, classes: int) -> int:
    if classes > MOST_CLASSES:
        raise ValueError(
            f"{name}: can draw up to {MOST_CLASSES} classes, got {classes}; "
            "labels must be class numbers 0, 1, 2, ..."
        )
    return int(classes)
