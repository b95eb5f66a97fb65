"""Grids of small pictures: data, mistakes and weights."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from minnn import nn
from minnn.errors import ShapeError
from minnn.ops.losses import labels_out_of_range
from minnn.plot.canvas import literal, new_figure, points, read, whole
from minnn.plot.verdicts import are_labels, class_names, probabilities, true_labels
from minnn.tensor import Operand, Tensor

MOST_PICTURES = 100
MOST_MISTAKES = 24
MOST_CHANNELS = 16
#: A row of weights is drawn as a picture when its length is the square of this or more.
SMALLEST_SIDE = 8
GAP = 0.1  # between tiles, in tile widths


def images(
    images: Operand, titles: Iterable[object] | None = None, figure: FigureBase | None = None
) -> Figure:
    """A grid of up to 100 images: (N, C, H, W) with 1 or 3 channels, (N, H, W) or one (H, W)."""
    given = read(images)
    tiles = _as_tiles("plot.images", given[None] if given.ndim == 2 else given)
    captions = []
    if titles is not None:
        listed = list(titles._read().ravel() if isinstance(titles, Tensor) else titles)
        listed = [title.item() if isinstance(title, Tensor) else title for title in listed]
        listed = [titles] if isinstance(titles, str) else listed
        if len(listed) != len(tiles):
            raise ValueError(f"plot.images: there are {len(tiles)} images but {len(listed)} titles")
        captions = [literal(title, 18) for title in listed[:MOST_PICTURES]]
    heading = f"the first {MOST_PICTURES} of {len(tiles):,}" if len(tiles) > MOST_PICTURES else ""
    return whole(_photos(figure, tiles[:MOST_PICTURES], captions, heading))


def mistakes(
    images: Operand,
    scores: Operand,
    labels: Operand,
    figure: FigureBase | None = None,
    *,
    classes: Iterable[object] | None = None,
    logits: bool | None = None,
) -> Figure:
    """The 24 images that the model got wrong with the most confidence, the surest first.

    For a model with one output, ``logits`` says whether that is a logit or a probability.
    """
    name = "plot.mistakes"
    tiles, given = _as_tiles(name, read(images)), read(scores)
    if given.dtype.kind != "f" and are_labels(given):
        raise ValueError(f"{name}: confidence needs the model's outputs, not their argmax")
    chances = probabilities(name, given, logits)
    if len(chances) != len(tiles):
        raise ShapeError(f"{name}: there are {len(tiles)} images but {len(chances)} rows of scores")
    truth = true_labels(name, labels, len(tiles))
    if chances.shape[1] <= truth.max():
        raise labels_out_of_range(chances.shape[1])
    names = [literal(each, 14) for each in class_names(name, classes, chances.shape[1])]
    guesses, confidence = chances.argmax(axis=1), chances.max(axis=1)
    wrong = np.flatnonzero(guesses != truth)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")][:MOST_MISTAKES]
    captions = [
        f"{names[guesses[row]]} ({confidence[row]:.0%})\ntruly {names[truth[row]]}" for row in worst
    ]
    heading = f"the surest mistakes: {len(worst)} of {len(wrong):,}"
    heading = heading if len(wrong) else f"no mistakes in {len(tiles):,} images"
    return whole(_photos(figure, tiles[worst], captions, heading))


def weights(layer: nn.Layer | Operand, figure: FigureBase | None = None) -> Figure:
    """A layer's weights, or a model's first: red is positive and blue negative.

    Filters are drawn one by one, and so are the rows of a matrix whose inputs could be the
    pixels of a square image. Any other matrix is drawn whole.
    """
    if isinstance(layer, nn.Layer):
        found = sorted(layer.parameters(), key=lambda parameter: parameter.ndim < 2)
        if not found:
            raise ValueError(f"plot.weights: {type(layer).__name__} has no weights to draw")
        layer = found[0]
    values = np.atleast_2d(read(layer).astype(np.float64))
    if values.ndim > 4 or not values.size:
        raise ShapeError(f"plot.weights: expected a matrix or filters, got shape {values.shape}")
    reach = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    look: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    count, side = len(values), math.isqrt(values.shape[1])
    if values.ndim == 2 and (side < SMALLEST_SIDE or side**2 != values.shape[1]):
        ax = (figure or new_figure(6, 4)).subplots()
        ax.imshow(values, aspect="auto", interpolation="nearest", **look)
        ax.locator_params(integer=True, min_n_ticks=1)
        ax.set(xlabel="input", ylabel="output", title=f"weights {values.shape}")
    elif values.ndim == 4 and values.shape[1] > 1:
        shown = values[:MOST_CHANNELS, :MOST_CHANNELS].swapaxes(0, 1)
        ax = _grid(figure, shown.reshape(-1, *shown.shape[2:]), [], look, columns=shown.shape[1])
        ax.set_xlabel(f"filter ({_first(shown.shape[1], count)})")
        ax.set_ylabel(f"channel ({_first(len(shown), values.shape[1])})")
        ax.set_title(f"filters {values.shape}")
    else:
        tile = (side, side) if values.ndim == 2 else values.shape[-2:]
        tiles = values[:MOST_PICTURES].reshape(-1, *tile)
        ax = _grid(figure, tiles, [str(n) for n in range(count)] if count <= 32 else [], look)
        kind = "each output's weights" if values.ndim == 2 else "filters"
        ax.set_title(f"{kind}, {tile[0]}x{tile[1]} ({_first(len(tiles), count)})")
    ax.figure.colorbar(ax.images[0], ax=ax, label="weight", shrink=0.8)
    return whole(ax)


def _first(shown: int, count: int) -> str:
    return f"all {count}" if shown == count else f"first {shown} of {count}"


def _as_tiles(name: str, batch: NDArray[Any]) -> NDArray[Any]:
    """A batch as (N, H, W), or as (N, H, W, 3) in colour."""
    shape = batch.shape
    if batch.ndim == 2 and (side := math.isqrt(shape[1])) ** 2 == shape[1]:
        batch = batch.reshape(len(batch), side, side)
    elif batch.ndim == 4 and shape[1] in (1, 3):
        batch = batch[:, 0] if shape[1] == 1 else batch.transpose(0, 2, 3, 1)
    elif batch.ndim != 3:
        batch = batch.ravel()[:0]
    if not batch.size:
        raise ShapeError(
            f"{name}: expected images of shape (N, H, W), (N, 1, H, W) or (N, 3, H, W), got "
            f"{shape}; for the channels of one sample, pass x[0]"
        )
    return batch


def _photos(
    figure: FigureBase | None, tiles: NDArray[Any], captions: Sequence[str], heading: str
) -> Axes:
    """All on one scale, from the least value (or 0) as black to the greatest as white."""
    tiles = tiles.astype(np.float64)
    finite = tiles[np.isfinite(tiles)]
    low, high = finite.min(initial=0), finite.max(initial=0)
    scaled = np.clip((tiles - low) / (high - low or 1), 0, 1)
    ax = _grid(figure, scaled, captions, {"cmap": "gray", "vmin": 0, "vmax": 1})
    ax.set_title(heading)
    return ax


def _grid(
    figure: FigureBase | None,
    tiles: NDArray[Any],
    captions: Sequence[str],
    look: dict[str, Any],
    columns: int | None = None,
) -> Axes:
    """Lay the tiles out on one Axes, each one unit wide, with its caption above it."""
    count, tall = max(len(tiles), 1), min(max(tiles.shape[1] / tiles.shape[2], 0.2), 5)
    lines = [caption.split("\n") for caption in captions]
    letters = max((len(line) for caption in lines for line in caption), default=0)
    font = min(0.17, 1.6 / max(letters, 1))  # in tile widths, so that the longest line fits
    header = 1.35 * font * max(map(len, lines), default=0)
    across, down = 1 + GAP, tall + header + GAP

    def rows(columns: int) -> int:
        return math.ceil(count / columns)

    def tile_width(columns: int, room: tuple[float, float]) -> float:
        return min(room[0] / (columns * across), room[1] / (rows(columns) * down))

    if figure is None:
        columns = columns or (count if count <= 8 else min(math.ceil(math.sqrt(1.5 * count)), 10))
        inches = max(min(9 / columns, 0.9), 0.09 * letters) if count > 1 else 2.2
        width, height = columns * across * inches, rows(columns) * down * inches
        figure = new_figure(max(width + 0.8, 4), height + 0.7)
    ax = figure.subplots()
    room = points(ax)
    columns = columns or max(range(1, count + 1), key=lambda columns: tile_width(columns, room))
    size = min(10, font * tile_width(columns, room))
    for number, tile in enumerate(tiles):
        left, top = number % columns * across, number // columns * down + header
        ax.imshow(tile, extent=(left, left + 1, top + tall, top), interpolation="nearest", **look)
        ax.add_patch(Rectangle((left, top), 1, tall, fill=False, edgecolor="0.2", linewidth=0.6))
        if captions:
            ax.text(left + 0.5, top - 0.02, captions[number], ha="center", va="bottom", size=size)
    ax.set(xlim=(-GAP, columns * across), ylim=(rows(columns) * down, -GAP), xticks=[], yticks=[])
    ax.set_frame_on(False)
    return ax
