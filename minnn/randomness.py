"""All of minnn's randomness. It is decided on the host, so a seed means one thing everywhere.

Weights and batch orders come from a NumPy generator. Dropout masks are too big to send to a GPU
at every step, so each mask gets one *key* from here and the device hashes it with each position.
"""

import hashlib
import operator
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Stream:
    """A seed, and how far its numbers have been used."""

    seed: int
    keys_used: int = 0

    @cached_property
    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def key(self, number: int) -> np.uint32:
        """The key of the mask with this number: a function of the seed and the number alone."""
        digest = hashlib.blake2s(f"{self.seed} {number}".encode(), digest_size=4).digest()
        return np.uint32(int.from_bytes(digest, "little"))


_shared = Stream(secrets.randbits(64))
_thread = threading.local()
#: A step that is being recorded is handed its keys, since its Python will not run again.
given_keys: ContextVar[Iterator[Any] | None] = ContextVar("given_keys", default=None)


def stream() -> Stream:
    """The main thread's stream, unless this is another thread that has set a seed of its own."""
    return getattr(_thread, "stream", _shared)


def _switch_to(new: Stream) -> None:
    global _shared
    if threading.current_thread() is threading.main_thread():
        _shared = new
    else:
        _thread.stream = new


@contextmanager
def drawing_from(other: Stream) -> Iterator[None]:
    """Use another stream inside a block."""
    before = stream()
    _switch_to(other)
    try:
        yield
    finally:
        _switch_to(before)


def manual_seed(seed: int) -> None:
    """Fix the weights, batch orders and dropout masks that follow, on every device.

    A thread that calls this gets random numbers of its own, which other threads do not disturb.
    """
    if operator.index(seed) < 0:
        raise ValueError(f"manual_seed: the seed must be 0 or more, got {seed}")
    _switch_to(Stream(int(seed)))


def uniform(shape: Any, low: float, high: float, dtype: Any = np.float32) -> NDArray[Any]:
    """Random values, spread evenly from ``low`` to ``high``."""
    return np.asarray(stream().generator.random(shape, dtype) * (high - low) + low, dtype)


def next_key() -> Any:
    """The key of the next dropout mask."""
    if (given := given_keys.get()) is not None:
        return next(given)
    stream().keys_used += 1
    return stream().key(stream().keys_used - 1)


def get_state() -> dict[str, Any]:
    """Where the stream stands, as plain values that JSON can hold."""
    generator = stream().generator.bit_generator.state
    return {"seed": stream().seed, "keys_used": stream().keys_used, "generator": generator}


def set_state(state: dict[str, Any]) -> None:
    """Go back to where ``get_state`` was called. A damaged state changes nothing."""
    restored = Stream(operator.index(state["seed"]), operator.index(state["keys_used"]))
    restored.generator.bit_generator.state = state["generator"]
    _switch_to(restored)
