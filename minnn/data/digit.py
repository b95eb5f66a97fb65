"""From a picture file of one digit to the 28 by 28 pixels that MNIST would hold for it."""

import os
from pathlib import Path

import numpy as np

from minnn.data.ink import Plane, find_digit, resized, spread
from minnn.tensor import Tensor

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
SMALLEST, LARGEST = 128, 512  # the longer side of a picture while the digit is looked for
FIELD, BOX = 28, 20
STROKE = 2  # about the width of the finer strokes in MNIST, in its pixels


def load_digit(path: str | os.PathLike[str]) -> Tensor:
    """A photo, scan or drawing of one digit, as a float32 tensor (1, 28, 28) in [0, 1].

    Whatever its ink and paper, the digit comes out as in MNIST: light on black, fitted into
    20 by 20 pixels, with its centre of mass in the middle. A blank picture raises ValueError.
    """
    ink = find_digit(_read_grey(Path(path).expanduser()))
    if ink is None:
        raise ValueError(
            f"load_digit: {path} looks blank: no stroke stands out from the background. "
            "Write darker or larger, or crop the picture closer to the digit"
        )
    if ink.shape[1] > 2.5 * ink.shape[0]:
        raise ValueError(
            f"load_digit: the mark in {path} is too wide for one upright digit. "
            "Crop the picture to a single digit, and turn it upright"
        )
    return Tensor(_centred(resized(_thickened(ink), BOX))[None])


def _read_grey(path: Path) -> Plane:
    """The brightness of the upright picture, from 0 to 1."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    with path.open("rb") as file:
        try:
            opened = Image.open(file, formats=FORMATS)
            opened.draft("L", (LARGEST, LARGEST))  # a JPEG can be decoded at a fraction of its size
            picture = ImageOps.exif_transpose(opened)
        except UnidentifiedImageError:
            raise ValueError(
                f"load_digit: {path} is not a picture in one of the formats {', '.join(FORMATS)}. "
                "Export it as PNG or JPEG"
            ) from None
        except Image.DecompressionBombError as error:
            raise ValueError(f"load_digit: {path} is too large; crop it. {error}") from None
        except (OSError, SyntaxError, ValueError) as error:  # Pillow raises all three for damage
            raise ValueError(f"load_digit: {path} is damaged ({error}); copy it again") from None
    side = min(max(SMALLEST, *picture.size), LARGEST)
    if picture.mode.startswith(("I", "F")):  # more than 8 bits, which converting to "L" would clip
        deep = np.asarray(picture, np.float32)
        return resized(deep / (deep.max() or 1), side)
    grey, opacity = (np.asarray(band) for band in picture.convert("RGBA").convert("LA").split())
    return resized(_flattened(grey / np.float32(255), opacity / np.float32(255)), side)


def _flattened(grey: Plane, opacity: Plane) -> Plane:
    """Put paper behind whatever is transparent."""
    tone = float((grey * opacity).sum() / (opacity.sum() or 1))
    # If most is opaque then that is the paper. If not it is the ink, and the paper must differ.
    paper = tone if opacity.mean() > 0.6 else float(tone < 0.5)
    return grey * opacity + paper * (1 - opacity)


def _thickened(ink: Plane) -> Plane:
    """Widen a pen's thin line, which would fade to nothing in 20 pixels."""
    outline = np.hypot(*np.gradient(np.pad(ink, 2))).sum()
    width = 2 * ink.sum() / outline  # a long stroke's outline is twice its length
    reach = max(0, round((STROKE * max(ink.shape) / (BOX - STROKE) - width) / 2))
    return spread(np.pad(ink, 2 * reach), reach)


def _centred(digit: Plane) -> Plane:
    field = np.zeros((FIELD, FIELD), np.float32)
    height, width = digit.shape
    row, column = (np.average(axis, weights=digit) for axis in np.indices(digit.shape))
    top = np.clip(round(FIELD / 2 - row), 0, FIELD - height)
    left = np.clip(round(FIELD / 2 - column), 0, FIELD - width)
    field[top : top + height, left : left + width] = digit / digit.max()
    return field
