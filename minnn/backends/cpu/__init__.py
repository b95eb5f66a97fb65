"""The primitives in plain NumPy. ``jit/`` and ``cuda/`` have the same ones."""

from minnn.backends.cpu.basics import (
    check_range,
    from_host,
    full_like,
    map,
    matmul,
    one_hot,
    reduce,
    softmax,
    take_rows,
    to_host,
    update,
)
from minnn.backends.cpu.conv import CONVOLUTIONS, PAD_COPIES, choose_convolution, pad
from minnn.backends.cpu.layout import (
    astype,
    broadcast_to,
    copy_into,
    empty_like,
    find,
    full,
    positions_like,
    put_rows,
    synchronize,
)
from minnn.backends.cpu.pool import max_pool

__all__ = [
    "CONVOLUTIONS", "PAD_COPIES", "astype", "broadcast_to", "check_range", "choose_convolution",
    "copy_into", "empty_like", "find", "from_host", "full", "full_like", "map", "matmul",
    "max_pool", "one_hot", "pad", "positions_like", "put_rows", "reduce", "softmax", "synchronize",
    "take_rows", "to_host", "update",
]  # fmt: skip
