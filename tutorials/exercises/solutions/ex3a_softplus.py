"""3a. Softplus.

softplus(x) = log(1 + exp(x)) is a ReLU with a rounded corner. Write it and its derivative in NumPy,
and ``minnn.elementwise`` makes an op of them for every device. Both must be right from -1000 to
1000, though exp(89) is already too large for a float32.
"""

import numpy as np
from numpy.typing import NDArray


def softplus(x: NDArray[np.floating]) -> NDArray[np.floating]:
    """Use arithmetic and functions such as np.exp, np.log, np.abs, np.maximum and np.where."""
    # BEGIN SOLUTION
    return np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))
    # END SOLUTION


def derivative(x: NDArray[np.floating], y: NDArray[np.floating]) -> NDArray[np.floating]:
    """The slope at x. You may use y, which is softplus(x)."""
    # BEGIN SOLUTION
    return np.exp(x - y)
    # END SOLUTION
