"""The one place that imports ``numba.cuda``, and the small helpers that all kernels use.

Inner loops index with ``uint32(i)``. Numba lets a signed index count from the end, as Python does,
and testing for that in 64 bits takes more instructions than the load itself.
"""

import warnings
from typing import Any

import numpy as np

# numba-cuda compiles with `np.row_stack`, an old name for `vstack` that NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # it warns of deprecations that are its own business
    from numba import cuda, int32, int64, uint32

__all__ = ["THREADS", "Cells", "blocks", "cuda", "divide", "int32", "uint32", "unravel"]

#: An array as a kernel sees it: indexed with one integer per axis.
type Cells = Any

#: Threads in a block.
THREADS = 256


def blocks(count: int, each: int = THREADS) -> int:
    """How many groups of ``each`` it takes to cover ``count``."""
    return -(-count // each)


@cuda.jit(device=True)
def divide(number: int, by: int) -> tuple[int, int]:
    """``divmod`` in 32 bits: a GPU has no 64-bit divider, and positions are below 2 ** 31."""
    quotient = int64(uint32(number) // uint32(by))
    return quotient, int64(uint32(number - quotient * by))


@cuda.jit(device=True)
def unravel(position: int, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """The (sample, channel, row, column) of a row-major position in a batch of images."""
    rest, column = divide(position, shape[3])
    rest, row = divide(rest, shape[2])
    sample, channel = divide(rest, shape[1])
    return sample, channel, row, column
