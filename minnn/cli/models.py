"""The networks that ``--model`` names, and how each is trained unless options say otherwise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from minnn import nn, optim


def linear(shape: Sequence[int], classes: int) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))


def mlp(shape: Sequence[int], classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(shape), 256), nn.ReLU(), nn.Linear(256, classes)
    )


def lenet(shape: Sequence[int], classes: int) -> nn.Sequential:
    """LeNet-5's sizes, with today's ReLU, max pooling and dropout."""
    channels, height, width = shape
    if min(height, width) < 4:
        raise ValueError(f"lenet halves an image twice, so {height}x{width} is too small: use mlp")
    padding = 0 if min(height, width) >= 20 else 2  # a small image has no border to spare
    area = math.prod((side // 2 + 2 * padding - 4) // 2 for side in (height, width))
    model = nn.Sequential(
        nn.Conv2d(channels, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5, padding=padding), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Dropout(0.2),
        nn.Linear(16 * area, 120), nn.ReLU(),
        nn.Linear(120, 84), nn.ReLU(),
        nn.Linear(84, classes),
    )  # fmt: skip
    for layer in model:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_uniform_(layer.weight)  # five layers deep, the default starts slowly
    return model


@dataclass(frozen=True)
class Recipe:
    """A network for images of a shape (C, H, W) and a number of classes, and its training."""

    build: Callable[[Sequence[int], int], nn.Sequential]
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    sim_rows: int  # what the simulator gets through, once, in about half a minute
    sim_batch_size: int

    def optimizer(self, model: nn.Layer, lr: float, steps: int) -> optim.SGD:
        """SGD with Nesterov momentum, and a rate that falls from ``lr`` to zero over ``steps``."""
        schedule = optim.linear_decay(lr, steps)
        return optim.SGD(model.parameters(), schedule, 0.9, self.weight_decay, nesterov=True)


MODELS = {
    "linear": Recipe(linear, 3, 128, 0.2, 0, sim_rows=30_000, sim_batch_size=128),
    "mlp": Recipe(mlp, 5, 128, 0.3, 0, sim_rows=10_000, sim_batch_size=128),
    "lenet": Recipe(lenet, 10, 64, 0.05, 3e-4, sim_rows=4000, sim_batch_size=32),
}
