"""``np.where(mask, values, 0)``, which gradients need so often that it must be fast."""

import numpy as np

from minnn.backends.interface import Array


def masked(values: Array, mask: Array, out: Array | None = None) -> Array:
    """The values where ``mask`` holds and 0 elsewhere, for use in formulas.

    ``np.where`` is several times slower than a product, and ``values * mask`` turns a masked
    infinity into NaN. Multiplying the floats' *bits* by 0 or 1 is both fast and exact.
    """
    if not isinstance(values, np.ndarray):  # a formula that is being traced for the GPU
        return np.where(mask, values, 0)
    bits = np.int32 if values.itemsize == 4 else np.int64
    product = np.multiply(values.view(bits), mask, out=None if out is None else out.view(bits))
    return product.view(values.dtype)
