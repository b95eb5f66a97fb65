"""The primitives in NumPy. ``cuda/`` mirrors this folder, name for name."""

from minnn.backends.cpu.conv import CONVOLUTIONS, choose_convolution
from minnn.backends.cpu.elementwise import astype, map, map_in_place
from minnn.backends.cpu.layout import (
    broadcast_to,
    check_range,
    copy_into,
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
from minnn.backends.cpu.matmul import matmul
from minnn.backends.cpu.pool import max_pool
from minnn.backends.cpu.reduce import find, reduce
from minnn.backends.cpu.softmax import cross_entropy, softmax

__all__ = [
    "CONVOLUTIONS", "astype", "broadcast_to", "check_range", "choose_convolution", "copy_into",
    "cross_entropy", "empty_like", "find", "from_host", "full", "full_like", "map", "map_in_place",
    "matmul", "max_pool", "positions_like", "put_rows", "reduce", "reshape", "softmax",
    "synchronize", "take_rows", "to_host",
]  # fmt: skip
