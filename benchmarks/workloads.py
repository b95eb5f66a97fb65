"""The networks of the race, described once so that every contestant trains the same thing."""

import gzip
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATASETS = Path(__file__).parents[1] / "datasets"

#: What a contestant makes of a workload: it trains one epoch, and returns the mean loss.
Epoch = Callable[[], float]


@dataclass(frozen=True)
class Workload:
    """Each layer is the name that minnn and PyTorch share, followed by its arguments."""

    layers: tuple[tuple, ...]
    batch_size: int
    optimizer: str  # "sgd" (momentum 0.9) or "adam"
    lr: float
    samples: int  # rows in one timed epoch on the CPU

    @property
    def takes_images(self) -> bool:
        return self.layers[0][0] == "Conv2d"

    @property
    def takes_text(self) -> bool:
        return self.layers[0][0] == "GPT"

    @property
    def is_in_jax(self) -> bool:
        return self in RACE.values() and not self.takes_text

    @property
    def steps_on_a_gpu(self) -> int:
        """An epoch of MNIST, or 200 batches of text."""
        return 200 if self.takes_text else min(60_000 // self.batch_size, 2_000)


def conv(inputs: int, outputs: int, kernel: int, padding: int = 0, stride: int = 1) -> tuple:
    return ("Conv2d", inputs, outputs, kernel, stride, padding)


def dense(*widths: int, between: tuple = ()) -> tuple:
    """Linear layers with a ReLU, and then ``between``, after each but the last."""
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [("Linear", inputs, outputs), RELU, *between]
    return tuple(layers[: -1 - len(between)])


RELU, POOL, FLATTEN = ("ReLU",), ("MaxPool2d", 2), ("Flatten",)
TANH, MEAN, DROPOUT = ("Tanh",), ("AvgPool2d", 2), ("Dropout", 0.3)
LENET = (
    conv(1, 6, 5, 2),
    RELU,
    POOL,
    conv(6, 16, 5),
    RELU,
    POOL,
    FLATTEN,
    *dense(400, 120, 84, 10),
)

RACE = {
    "mlp": Workload(dense(784, 128, 10), 32, "sgd", 0.02, 60_000),
    "wide": Workload(dense(784, 1024, 1024, 10), 256, "adam", 1e-3, 15_360),
    "lenet": Workload(LENET, 64, "sgd", 0.02, 12_800),
    "convnet": Workload(
        (conv(1, 32, 3), RELU, POOL, conv(32, 64, 3), RELU, POOL, FLATTEN, *dense(1600, 10)),
        128, "adam", 1e-3, 6_400,
    ),
    "gpt": Workload((("GPT", 75, 64, 64, 4, 4),), 32, "adam", 1e-3, 1_600),
}  # fmt: skip

#: Other widths, depths, kernels, strides, batch sizes and layers. Only PyTorch races these.
VARIANTS = {
    "mlp-batch-1": Workload(dense(784, 100, 10), 1, "sgd", 0.001, 2_000),
    "mlp-batch-1000": Workload(dense(784, 300, 100, 10), 1000, "sgd", 0.05, 30_000),
    "deep": Workload(dense(784, *[48] * 7, 10), 50, "adam", 1e-3, 20_000),
    "dropout": Workload(dense(784, 400, 200, 10, between=(DROPOUT,)), 50, "sgd", 0.02, 15_000),
    "batchnorm": Workload(
        dense(784, 200, 200, 10, between=(("BatchNorm1d", 200),)), 50, "adam", 1e-3, 15_000
    ),
    "lenet-batch-1": Workload(LENET, 1, "sgd", 0.001, 500),
    "lenet-batch-1000": Workload(LENET, 1000, "sgd", 0.02, 10_000),
    "strided": Workload(
        (conv(1, 12, 4, 1, 2), RELU, conv(12, 24, 3, 1, 2), RELU, FLATTEN, *dense(1176, 10)),
        50, "adam", 1e-3, 10_000,
    ),
    "conv-batchnorm": Workload(
        (conv(1, 10, 7), ("BatchNorm2d", 10), RELU, POOL, conv(10, 20, 3, 1), ("BatchNorm2d", 20),
         RELU, ("MaxPool2d", 3, 2), FLATTEN, ("Dropout", 0.2), *dense(500, 10)),
        50, "sgd", 0.02, 5_000,
    ),
    "lenet-tanh": Workload(
        (conv(1, 6, 5, 2), TANH, MEAN, conv(6, 16, 5), TANH, MEAN, conv(16, 120, 5), TANH, FLATTEN,
         ("Linear", 120, 84), TANH, ("Linear", 84, 10)),
        64, "sgd", 0.05, 6_400,
    ),
    "many-channels": Workload(
        (conv(1, 48, 3, 1), ("BatchNorm2d", 48), RELU, POOL, conv(48, 96, 3, 1),
         ("BatchNorm2d", 96), RELU, POOL, conv(96, 192, 3, 1), RELU, POOL, conv(192, 192, 3, 1),
         RELU, FLATTEN, *dense(1728, 10)),
        40, "adam", 1e-3, 800,
    ),
}  # fmt: skip

WORKLOADS = RACE | VARIANTS


def load(workload: Workload, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Pixels in [0, 1] and their labels, or stretches of text and the letters that come next."""

    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((DATASETS / name).read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    if workload.takes_text:
        _, codes = np.unique(read("plays.txt.gz", 0), return_inverse=True)
        stretches = np.lib.stride_tricks.sliding_window_view(codes, workload.layers[0][2] + 1)
        return stretches[::16][:rows, :-1].copy(), stretches[::16][:rows, 1:].copy()
    shape = (-1, 1, 28, 28) if workload.takes_images else (-1, 784)
    x = read("train-images-idx3-ubyte.gz", 16).reshape(shape)[:rows]
    y = read("train-labels-idx1-ubyte.gz", 8)[:rows]
    return x.astype(np.float32) / 255, y.astype(np.int64)
