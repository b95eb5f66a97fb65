"""The primitives as numba.cuda kernels, for ``"cuda"`` and ``"sim"``. Mirrors ``cpu/``."""

from minnn.backends.cuda.conv import CONVOLUTIONS, choose_convolution
from minnn.backends.cuda.elementwise import astype, copy_into, map, map_in_place
from minnn.backends.cuda.layout import (
    broadcast_to,
    check_range,
    empty_like,
    from_host,
    full,
    full_like,
    positions_like,
    put_rows,
    reshape,
    synchronize,
    take_rows,
    to_host,
)
from minnn.backends.cuda.matmul import matmul
from minnn.backends.cuda.pool import max_pool
from minnn.backends.cuda.reduce import find, reduce
from minnn.backends.cuda.softmax import cross_entropy, softmax

__all__ = [
    "CONVOLUTIONS", "astype", "broadcast_to", "check_range", "choose_convolution", "copy_into",
    "cross_entropy", "empty_like", "find", "from_host", "full", "full_like", "map", "map_in_place",
    "matmul", "max_pool", "positions_like", "put_rows", "reduce", "reshape",
    "softmax", "synchronize", "take_rows", "to_host",
]  # fmt: skip
