"""All of minnn's randomness. It is decided on the host, so a seed means one thing everywhere.

Weights and batch orders come from a NumPy generator. Dropout masks are too big to send to a GPU
at every step, so each mask gets one *key* from here and the device hashes it with each position.
"""

import hashlib
import operator
import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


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

    def next_key(self) -> Any:
        self.keys_used += 1
        return self.key(self.keys_used - 1)


stream = Stream(secrets.randbits(64))


def manual_seed(seed: int) -> None:
    """Fix the weights, batch orders and dropout masks that follow, on every device."""
    global stream
    if operator.index(seed) < 0:
        raise ValueError(f"manual_seed: the seed must be 0 or more, got {seed}")
    stream = Stream(int(seed))


def get_state() -> dict[str, Any]:
    """Where the stream stands, as plain values that JSON can hold."""
    generator = stream.generator.bit_generator.state
    return {"seed": stream.seed, "keys_used": stream.keys_used, "generator": generator}


def set_state(state: dict[str, Any]) -> None:
    """Go back to where ``get_state`` was called. A damaged state changes nothing."""
    global stream
    restored = Stream(operator.index(state["seed"]), operator.index(state["keys_used"]))
    restored.generator.bit_generator.state = state["generator"]
    stream = restored
