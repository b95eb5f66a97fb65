"""Finding a sheet of paper on a darker desk, where the sheet itself would pass for ink."""

from itertools import pairwise

import numpy as np

from minnn.data.ink import Mask, Plane, connected, resized, spread

SIDE = 128  # the picture's longer side while the sheet is looked for


def light_sheet(grey: Plane) -> Plane | None:
    """The sheet alone and straightened, or None. Each brightness is tried as its outline."""
    small = resized(grey, SIDE)
    for low, high in pairwise(np.linspace(small.min(), small.max(), 10)[1:-1]):
        pieces = connected(light := small > low)
        sheet = light & (pieces == np.bincount(pieces[light], minlength=1).argmax())
        # Unlike a patch of light, a sheet is most of what is light, has a sharp edge, and does
        # not run along the picture's border for as much as a whole side.
        sharp = (small[sheet] > high).sum() > max(0.6 * light.sum(), 0.85 * sheet.sum())
        if not sharp or sum(edge.mean() for edge in _edges(sheet)) >= 1:
            continue
        if (flat := _straightened(grey, sheet)) is None:
            continue
        # Between the corners of a thick digit there are holes and bays, wider than a ruled line.
        paper = spread(flat, 1) > low
        if paper.mean() > 0.88 and min(edge.mean() for edge in _edges(paper)) > 0.95:
            return resized(flat, max(SIDE, *flat.shape))
    return None


def is_solid(mark: Mask) -> bool:
    """Whether a mark nearly fills a rectangle, at any tilt, that is too broad to be a 1."""
    angles = np.radians(np.arange(0, 180, 5))
    extents = np.ptp(np.argwhere(mark) @ [np.cos(angles), np.sin(angles)], axis=0) + 1
    along, across = extents.reshape(2, -1)  # a quarter turn apart
    return bool(mark.sum() > 0.75 * min(along * across) and extents.min() > 0.45 * extents.max())


def _straightened(grey: Plane, sheet: Mask) -> Plane | None:
    """What lies between the sheet's corners; None unless it is roughly a broad rectangle."""
    from PIL import Image

    places = np.argwhere(sheet)[:, ::-1] + 0.5
    corners = places[(places @ [[-1, -1, 1, 1], [-1, 1, 1, -1]]).argmax(axis=0)]
    top, left, bottom, right = np.hypot(*(corners - np.roll(corners, 1, axis=0)).T)
    width, height = max(top, bottom), max(left, right)
    area = abs(np.linalg.det(corners[:2] - corners[2:])) / 2  # from the two diagonals
    broad = min(width, height) > max(SIDE / 10, 0.4 * max(width, height))
    if not broad or area < max(0.85 * sheet.sum(), 0.65 * width * height):
        return None
    scale = max(grey.shape) / SIDE
    inside = scale * (0.94 * corners + 0.06 * corners.mean(axis=0))  # clear of the blurred edge
    size = round(scale * width), round(scale * height)
    return np.asarray(Image.fromarray(grey).transform(size, Image.Transform.QUAD, [*inside.flat]))


def _edges(mask: Mask) -> list[Mask]:
    return [mask[0], mask[-1], mask[:, 0], mask[:, -1]]
