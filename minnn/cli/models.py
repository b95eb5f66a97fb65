"""The networks that ``--model`` names, and how each is trained unless options say otherwise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from minnn import nn, optim


def linear(shape: Sequence[int], classes: int) -> nn.Sequential:
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))


def mlp(shape: Sequence[int], classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(shape), 200), nn.ReLU(), nn.Linear(200, classes)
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
class Sizes:
    """How much to train, and in how large steps."""

    epochs: int
    batch_size: int
    lr: float
    limit: int | None = None


@dataclass(frozen=True)
class Recipe:
    """A network for images of a shape (C, H, W) and a number of classes, and its training."""

    build: Callable[[Sequence[int], int], nn.Sequential]
    sizes: Sizes
    sim: Sizes  # the little that it takes to pass 90% on MNIST, for the slow simulator
    smoothing: float = 0
    weight_decay: float = 0

    def loss(self) -> nn.CrossEntropyLoss:
        return nn.CrossEntropyLoss(label_smoothing=self.smoothing)

    def optimizer(self, model: nn.Layer, lr: float, steps: int) -> optim.SGD:
        rate = rise_and_fall(lr, steps)
        return optim.SGD(model.parameters(), rate, 0.9, self.weight_decay, nesterov=True)


def rise_and_fall(lr: float, steps: int) -> Callable[[int], float]:
    """A rate that climbs to ``lr`` over the first fifth of the steps, which lets ``lr`` be higher
    than an untrained network can bear, and then falls to zero."""
    falling = optim.linear_decay(lr / 0.8, steps)
    return lambda step: min(lr * (step + 1) / (0.2 * steps), lr, falling(step))


# Chosen by training on MNIST's first 50,000 training images and measuring on the other 10,000.
MODELS = {
    "linear": Recipe(linear, Sizes(3, 128, 0.2), sim=Sizes(1, 64, 0.2, limit=19_200)),
    "mlp": Recipe(mlp, Sizes(3, 200, 0.6), sim=Sizes(1, 64, 0.3, limit=6400), smoothing=0.05),
    "lenet": Recipe(
        lenet, Sizes(10, 64, 0.05), sim=Sizes(1, 16, 0.02, limit=2000),
        smoothing=0.05, weight_decay=3e-4,
    ),
}  # fmt: skip
