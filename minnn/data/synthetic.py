"""Data that is made up on the spot."""

import numpy as np

from minnn import randomness
from minnn.ops import checks
from minnn.tensor import Tensor


def spirals(points: int = 100, classes: int = 3, noise: float = 0.15) -> tuple[Tensor, Tensor]:
    """Spiral arms that no straight line separates, with ``points`` on each.

    Returns x of shape (points * classes, 2), within the unit circle, and the labels.
    ``noise`` is the standard deviation of each point's angle, in radians.
    """
    points = checks.count("spirals", "points", points)
    labels = np.repeat(np.arange(checks.count("spirals", "classes", classes)), points)
    radius = np.tile(np.linspace(0.1, 1, points), classes)
    angle = 2 * np.pi * (labels / classes + 0.75 * radius)
    angle += randomness.stream().generator.normal(0, noise, len(labels))
    return Tensor(np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1)), Tensor(labels)
