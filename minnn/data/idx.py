"""MNIST."""

from __future__ import annotations

import gzip
from importlib import resources

import numpy as np

from minnn.tensor import Tensor, wrap


def mnist() -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    """MNIST as ``((x, y), (x_test, y_test))``: float32 (N, 1, 28, 28) in [0, 1], and int64 (N,)."""

    def read(name: str, header: int) -> np.typing.NDArray[np.uint8]:
        packed = (resources.files("minnn_datasets") / name).read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    def part(prefix: str) -> tuple[Tensor, Tensor]:
        pixels = read(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
        return wrap(pixels / np.float32(255)), Tensor(read(f"{prefix}-labels-idx1-ubyte.gz", 8))

    return part("train"), part("t10k")
