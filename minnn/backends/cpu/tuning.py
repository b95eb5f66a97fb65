"""Two settings, of NumPy and of the memory allocator, that slow a step down if left alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

# glibc hands large freed blocks back to the system, and every page of the next array must then be
# faulted in again. It adapts to the largest block that it has seen freed, up to 32 MiB, so show it
# one. The memory is never touched.
np.empty(31 * 2**20, np.uint8)


def unbuffered(work: Callable[P, T]) -> Callable[P, T]:
    """NumPy copies strided or broadcast operands into buffers of 8,192 elements to get long loops.

    Runs of a few hundred are long enough already, so shrink the buffers while ``work`` lasts.
    """

    @functools.wraps(work)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        with np.errstate():  # which also restores the buffer size
            np.setbufsize(1024)
            return work(*arguments, **options)

    return call
