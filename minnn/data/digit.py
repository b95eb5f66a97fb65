"""From a picture file of one digit to the 28 by 28 pixels that MNIST would hold for it."""

import threading
from pathlib import Path

import numpy as np

from minnn.data.desk import is_solid, light_sheet
from minnn.data.ink import Mask, Plane, find_writing, resized, spread
from minnn.paths import FileName, as_path
from minnn.tensor import Tensor

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP")
MOST_STORED, MOST_DECODED = 300_000_000, 180_000_000  # pixels
PILLOW_LIMIT = threading.Lock()  # held while we change that limit, which all threads share
#: The axes to flip for each EXIF orientation, after a transpose for those from 5 to 8.
FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
SMALLEST, LARGEST = 128, 512  # the longer side of a picture while the digit is looked for
FIELD, BOX = 28, 20
STROKE = 2  # about the width of the finer strokes in MNIST, in its pixels


def load_digit(path: FileName) -> Tensor:
    """A photo, scan or drawing of one digit, as a float32 tensor (1, 28, 28) in [0, 1].

    Whatever its ink and paper, the digit comes out as in MNIST: light on black, fitted into
    20 by 20 pixels, with its centre of mass in the middle. A blank picture raises ValueError.
    """
    ink = _writing(_read_grey(as_path(path)))
    if ink is None:
        raise ValueError(
            f"load_digit: {path} looks blank: no stroke stands out from the background. "
            "Write darker or larger, or crop the picture closer to the digit"
        )
    if not _is_one_digit(ink > 0):
        raise ValueError(
            f"load_digit: {path} shows several marks, or one that is too wide or too solid for "
            "an upright digit. Crop the picture to a single digit, and turn it upright"
        )
    return Tensor(_centred(resized(_thickened(ink), BOX))[None])


def _read_grey(path: Path) -> Plane:
    """The brightness of the upright picture, from 0 to 1."""
    from PIL import ExifTags, Image, UnidentifiedImageError

    with path.open("rb") as file:
        try:
            with PILLOW_LIMIT:  # it would refuse a phone's largest photos
                usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_STORED
                try:
                    picture = Image.open(file, formats=FORMATS)
                finally:
                    Image.MAX_IMAGE_PIXELS = usual
            picture.draft("L", (LARGEST, LARGEST))  # decode a JPEG at a fraction of its size
            if picture.width * picture.height > MOST_DECODED:
                raise Image.DecompressionBombError(f"It has over {MOST_DECODED:,} pixels")
            picture.load()
            # Not ImageOps.exif_transpose, which writes every tag again and fails on a faulty one.
            orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        except UnidentifiedImageError:
            raise ValueError(
                f"load_digit: {path} is not a picture in one of the formats {', '.join(FORMATS)}. "
                "Export it as PNG or JPEG"
            ) from None
        except Image.DecompressionBombError as error:
            raise ValueError(f"load_digit: {path} is too large; crop it. {error}") from None
        except (OSError, SyntaxError, ValueError) as error:  # Pillow raises all three for damage
            raise ValueError(f"load_digit: {path} is damaged ({error}); copy it again") from None
    if picture.mode.startswith(("I", "F")):  # more than 8 bits, which converting to "L" would clip
        deep = np.asarray(picture, np.float32)
        grey = deep / (deep.max() or 1)
    else:
        bands = picture.convert("RGBA").convert("LA").split()
        grey = _flattened(*(np.asarray(band) / np.float32(255) for band in bands))
    grey = resized(grey, min(max(SMALLEST, *picture.size), LARGEST))
    return np.flip(grey.T if orientation in (5, 6, 7, 8) else grey, FLIPS.get(orientation, ()))


def _flattened(grey: Plane, opacity: Plane) -> Plane:
    """Put paper behind whatever is transparent."""
    tone = float((grey * opacity).sum() / (opacity.sum() or 1))
    # If most is opaque then that is the paper. If not it is the ink, and the paper must differ.
    paper = tone if opacity.mean() > 0.6 else float(tone < 0.5)
    return grey * opacity + paper * (1 - opacity)


def _writing(grey: Plane) -> Plane | None:
    """The ink on the sheet of paper if the picture shows one, and otherwise anywhere."""
    if (sheet := light_sheet(grey)) is not None:
        return find_writing(sheet)
    # A dark rectangle may be a slate. With nothing on it, it is a thing that lies on the paper.
    slate = light_sheet(1 - grey)
    ink = None if slate is None else find_writing(1 - slate)
    return find_writing(grey) if ink is None else ink


def _is_one_digit(mark: Mask) -> bool:
    """A broken stroke leaves a narrow gap in a digit. Two digits have a broad gap, or are wide."""
    height, width = mark.shape
    empty_rows, empty_columns = height - mark.any(axis=1).sum(), width - mark.any(axis=0).sum()
    widest = 1.1 if empty_columns else 2.5
    return bool(width <= widest * height and empty_rows < height / 3) and not is_solid(mark)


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
