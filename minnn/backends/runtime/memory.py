"""The buffer pool. Asking the driver for memory is slow, and every step asks for the same."""

import functools
from collections import defaultdict
from typing import Any

from minnn.dtypes import DType


class Memory:
    """One allocation, and the ready-made kernel arguments that look into it."""

    __slots__ = ("handle", "views")

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.views: dict[Any, Any] = {}


class Pool:
    """Memory that no array uses at present, by type and capacity."""

    def __init__(self) -> None:
        self.idle: dict[tuple[DType, int], list[Memory]] = defaultdict(list)
        # Without this, the collector would free the memory of an array in a reference cycle, and
        # the array's Buffer would then shelve what had been freed.
        self.owned: set[Memory] = set()
        self.bytes_in_use = 0
        self.peak_bytes = 0

    def give_back(self) -> None:
        """Let the device have all idle memory again."""
        for shelf in self.idle.values():
            while shelf:
                self.owned.remove(shelf.pop())


class Buffer:
    """A loan of memory from the pool, which ends when the last array that views it is gone.

    Kernels may still be queued on it then. That is safe, since its next user queues behind them.
    """

    __slots__ = ("memory", "nbytes", "private", "runtime", "shelf", "size")

    def __init__(
        self, runtime: Any, memory: Memory, shelf: list[Memory], size: int, nbytes: int
    ) -> None:
        self.runtime, self.memory, self.shelf = runtime, memory, shelf
        self.size, self.nbytes = size, nbytes
        self.private = False  # whether it is a replay's, which an update may overwrite
        pool = runtime.pool
        pool.bytes_in_use += nbytes
        if pool.bytes_in_use > pool.peak_bytes:
            pool.peak_bytes = pool.bytes_in_use

    def __del__(self) -> None:
        self.runtime.pool.bytes_in_use -= self.nbytes
        self.shelf.append(self.memory)


@functools.lru_cache(maxsize=4096)
def capacity_for(size: int) -> int:
    """Round up, by an eighth at most, so that arrays of nearly the same size share memory."""
    step = max(64, 1 << max(0, size.bit_length() - 4))
    return max(step, -(-size // step) * step)
