"""Checks of the windows that convolutions and pools slide over images."""

from collections.abc import Sequence

from minnn.backends.interface import Pair, Shape, Window
from minnn.errors import ShapeError
from minnn.ops.checks import integers

type Size2d = int | Sequence[int]


def pair(name: str, what: str, value: Size2d, least: int) -> Pair:
    """One number for both directions, or (down, across)."""
    given = integers(name, what, value)
    if len(given) not in (1, 2) or min(given) < least:
        raise ShapeError(f"{name}: {what} must be a number or a pair, {least} or more, got {value}")
    return given[0], given[-1]


def images(name: str, shape: Shape, window: Window, padding: Pair) -> Shape:
    """The shape after padding, if it is a batch of images that the window fits into."""
    if len(shape) != 4:
        raise ShapeError(
            f"{name}: expected images of shape (N, C, H, W), got {shape}; add a missing batch axis "
            "with x[None] or channel axis with x[:, None], or reshape"
        )
    height, width = shape[2] + 2 * padding[0], shape[3] + 2 * padding[1]
    if window.span(0) > height or window.span(1) > width or 0 in shape[2:]:
        raise ShapeError(
            f"{name}: the kernel covers {window.span(0)}x{window.span(1)} pixels but the padded "
            f"input is only {height}x{width}; use a smaller kernel or more padding"
        )
    return shape[0], shape[1], height, width
