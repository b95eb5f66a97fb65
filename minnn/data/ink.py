"""Telling the ink of a digit from paper, shadows, ruled lines and specks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Plane = NDArray[np.floating[Any]]  # one number per pixel
type Mask = NDArray[np.bool_]

FAINTEST = 0.08  # the fraction of the paper's light that a stroke must take away
SPECK = 12  # a mark shorter than this many pixels is dirt


def find_writing(grey: Plane) -> Plane | None:
    """The ink, from 0 to 1 and cropped to what is written; None if nothing is."""
    likely, other = (grey, 1 - grey) if _ink_is_dark(grey) else (1 - grey, grey)
    ink = _dark_writing(likely)
    return _dark_writing(other) if ink is None else ink


def _dark_writing(grey: Plane) -> Plane | None:
    ink = _main_mark(_without_ruling(_darkness(grey, _paper(grey))))
    if ink.any() and (np.divide(ink[_box(ink > 0)].shape, grey.shape) > 0.85).any():
        # In so close a crop, a stroke along the edge passes for a shadow or for a ruled line.
        ink = _main_mark(_darkness(grey, _paper(grey, beyond=float(np.quantile(grey, 0.75)))))
    if not ink.any() or not _is_stroke(ink > 0, grey):
        return None
    return ink[_box(ink > 0)]


def resized(plane: Plane, longer_side: int) -> Plane:
    """Scale, with anti-aliasing, keeping the proportions."""
    from PIL import Image

    height, width = (max(1, round(n * longer_side / max(plane.shape))) for n in plane.shape)
    picture = Image.fromarray(plane.astype(np.float32, copy=False))
    return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC)).clip(0, 1)


def spread(plane: Plane, reach: int) -> Plane:
    """The largest value within ``reach`` of each pixel. The plane loses ``reach`` on each side."""
    for _axis in range(2):
        window = 1
        while step := min(window, 2 * reach + 1 - window):  # each pass doubles the window
            plane, window = np.maximum(plane[:-step], plane[step:]), window + step
        plane = plane.T
    return plane


def _paper(grey: Plane, beyond: float | None = None) -> Plane:
    """The picture without dark strokes: spread the light over them, then shrink it back.

    Shadows are wider than strokes, so they stay. ``beyond`` is the brightness outside the picture.
    """
    reach = max(grey.shape) // 8
    if beyond is None:
        padded = np.pad(grey, 2 * reach, mode="edge")
    else:
        padded = np.pad(grey, 2 * reach, constant_values=beyond)
    return -spread(-spread(padded, reach), reach)


def _ink_is_dark(grey: Plane) -> bool:
    """Ink is the narrow thing that departs from the usual tone around it, one way or the other."""
    small = resized(grey, 32)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(small, 10, "symmetric"), (21, 21))
    nearest = np.ix_(*(np.arange(n) * m // n for n, m in zip(grey.shape, small.shape, strict=True)))
    usual = np.median(around, axis=(2, 3))[nearest]
    darker = np.minimum(_paper(grey), usual) - grey
    lighter = grey - np.maximum(-_paper(-grey), usual)
    return bool((darker.clip(0) ** 3).sum() >= (lighter.clip(0) ** 3).sum())


def _darkness(grey: Plane, paper: Plane) -> Plane:
    """The fraction of the paper's light that each pixel lacks: the same in sun and shade."""
    ink = (paper - grey) / np.maximum(paper, 0.4 * paper.max() + 1e-3)
    # The grain of the paper darkens every pixel a little; ink is what goes well beyond that.
    low, usual = np.quantile(ink, [0.1, 0.4])
    ink = ink - usual
    return np.where(ink > 4 * (usual - low), ink, 0)


def _without_ruling(ink: Plane) -> Plane:
    """Rub out thin straight lines that cross the whole picture, along it or down it."""
    reach = max(2, max(ink.shape) // 64)
    for _axis in range(2):
        height, width = ink.shape
        rows, columns = np.nonzero(ink > FAINTEST / 2)
        values, ruled = ink[rows, columns], np.zeros(len(rows), bool)
        for rise in range(-width // 4, width // 4 + 1):
            lift = np.arange(width) * -rise // width
            lift -= lift.min()
            start = rows + lift[columns]  # the same all along a line that rises so much
            inked = np.bincount(start, minlength=height + lift.max())
            if inked.max() > 0.9 * width:
                # Some of this line's parallels leave by the top or the bottom, and are shorter.
                on_line = inked > 0.9 * np.convolve(np.bincount(lift), np.ones(height))
                beside = np.convolve(on_line, np.ones(reach | 1), "same") > 0
                ruled |= beside[start] & (values < 1.6 * np.median(values[on_line[start]]))
        rows, columns, padded = rows[ruled], columns[ruled], np.pad(ink, [(reach, reach), (0, 0)])
        ink = ink.copy()
        # A stroke that crosses a line has ink above and below it, and stays whole.
        ink[rows, columns] = np.minimum(padded[rows, columns], padded[rows + 2 * reach, columns])
        ink = ink.T
    return ink


def _main_mark(ink: Plane) -> Plane:
    """Keep the heaviest piece of ink, and the sizeable pieces close to it, scaled to reach 1."""
    if ink.max() < FAINTEST:
        return np.zeros_like(ink)
    pieces = connected(ink > max(FAINTEST / 2, 0.25 * float(ink.max())))
    weights = np.bincount(pieces.ravel(), ink.ravel()).astype(float)
    weights[0] = 0
    # What runs off the picture is more often a table, a finger or a neighbour than the digit.
    cut_off = np.r_[pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]]
    weights[cut_off] *= 0.1
    heaviest, *others = np.argsort(-weights)[: min(10, (weights > 0.03 * weights.max()).sum())]
    mark = pieces == heaviest
    for other in others * 2:  # twice, since a piece may be near only to one that joins later
        piece, size = pieces == other, _length(mark)
        # A long piece is part of a broken stroke, or another digit. A short one may be dirt.
        share = 0 if other in cut_off else _length(piece) / size
        if share > 0.6 or _near(mark, size // (2 if share > 0.25 else 4))[piece].any():
            mark |= piece
    return np.where(mark, ink / np.quantile(ink[mark], 0.7), 0).clip(0, 1)


def _is_stroke(mark: Mask, grey: Plane) -> bool:
    """A stroke is sharply darker than the paper on all sides, unlike a shadow or a dim patch."""
    size = _length(mark)
    cut_off = mark.sum() > mark[1:-1, 1:-1].sum()
    reach = max(2, size // 20)
    around = _near(mark, reach) & ~_near(mark, reach // 2)
    if size < (min(grey.shape) / 2 if cut_off else SPECK) or not around.any():
        return False
    darkest = -spread(np.pad(-grey, 2 * reach, "edge"), 2 * reach)
    step = (grey - darkest) / np.maximum(grey, 0.4)
    grain = np.quantile(step, 0.02)
    weak, strong = np.quantile(step[around], [0.2, 0.8]) - min(grain, FAINTEST)
    return bool(weak > max(FAINTEST, strong / 3))


def _near(mask: Mask, reach: int) -> Mask:
    return spread(np.pad(mask, reach).astype(np.float32), reach) > 0


def connected(inked: Mask) -> NDArray[np.intp]:
    """Give the pixels of each connected piece one number, and the paper 0."""
    places = np.nonzero(inked)
    pieces = np.zeros(np.add(inked.shape, 2), np.intp)
    inner = pieces[1:-1, 1:-1]
    inner[places] = np.arange(1, len(places[0]) + 1)
    own = inner[places]
    neighbours = np.stack([pieces[i:, j:][places] for i in range(3) for j in range(3)])
    leader = np.arange(len(own) + 1)
    while ((best := leader[neighbours].max(axis=0)) > leader[own]).any():
        np.maximum.at(leader, leader[own], best)  # follow the highest leader next door...
        while (leader != leader[leader]).any():  # ...and whomever that one follows
            leader = leader[leader]
    return leader[inner]


def _length(mask: Mask) -> int:
    return int(max(mask[_box(mask)].shape))


def _box(mask: Mask) -> tuple[slice, ...]:
    return tuple(slice(places.min(), places.max() + 1) for places in np.nonzero(mask))
