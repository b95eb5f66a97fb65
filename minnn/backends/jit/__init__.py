"""The primitives as kernels that Numba compiles for the CPU. Start with ``kernel.py``."""

from minnn.backends.jit.conv import CONVOLUTIONS, PAD_COPIES, choose_convolution, pad
from minnn.backends.jit.elementwise import copy_into, map, update
from minnn.backends.jit.layout import check_range, one_hot, positions_like, put_rows, take_rows
from minnn.backends.jit.matmul import matmul
from minnn.backends.jit.pool import max_pool
from minnn.backends.jit.reduce import find, reduce
from minnn.backends.jit.softmax import softmax
from minnn.backends.runtime.common import (
    astype,
    broadcast_to,
    empty_like,
    from_host,
    full,
    full_like,
    synchronize,
    to_host,
)

__all__ = [
    "CONVOLUTIONS", "PAD_COPIES", "astype", "broadcast_to", "check_range", "choose_convolution",
    "copy_into", "empty_like", "find", "from_host", "full", "full_like", "map", "matmul",
    "max_pool", "one_hot", "pad", "positions_like", "put_rows", "reduce", "softmax", "synchronize",
    "take_rows", "to_host", "update",
]  # fmt: skip
