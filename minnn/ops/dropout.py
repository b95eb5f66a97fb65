"""Dropout, with a mask that every device can work out for itself."""

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.ops import Result


def dropout(backend: Backend, x: Array, *, p: float, key: Array) -> Result:
    """y = 0 with probability p, and x / (1 - p) otherwise"""
    threshold = np.uint32(min(p * 2**32, 2**32 - 1))
    kept = backend.map(_survives, backend.positions_like(x), key, threshold)
    scale = x.dtype.type(1 / (1 - p) if p < 1 else 0)

    def drop(values: Array) -> Array:
        return backend.map(lambda v, kept, scale: v * kept * scale, values, kept, scale)

    return drop(x), [drop]


def _survives(position: Array, key: Array, threshold: Array) -> Array:
    """Hash the position with the key into 32 bits that look random.

    Multiplying carries each bit upward, and shifting brings the well-mixed high bits back down.
    The key goes in twice so that two masks are not the same pattern in another order.
    """
    bits = (position ^ key) * 0x9E3779B1
    bits = ((bits ^ (bits >> 15)) + key) * 0x85EBCA77
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE3D
    return bits >= threshold
