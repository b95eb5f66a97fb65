"""Match or beat five rows of LeCun's table of MNIST test errors, without distorting the images.

The layers have the published sizes. The rest is today's practice: ReLU, and SGD on batches with
Nesterov momentum and a rate that falls to zero. Each row prints how else it differs.
The first four recipes were chosen with --validation, which leaves the test set alone.
"""

import argparse
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import minnn
from minnn import Tensor, nn, optim
from minnn.cli.models import MODELS


def mlp(*hidden: int, dropout: float = 0) -> nn.Layer:
    layers: list[nn.Layer] = [nn.Flatten(), nn.Dropout(dropout)]
    for inputs, outputs in itertools.pairwise([784, *hidden, 10]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def squared_error(scores: Tensor, labels: Tensor) -> Tensor:
    return minnn.mse_loss(scores, minnn.data.one_hot(labels, 10))


@dataclass
class Row:
    name: str
    published: float  # the test error, in percent
    differences: str
    build: Callable[[], nn.Layer]
    epochs: int
    lr: float
    loss: Callable[[Tensor, Tensor], Tensor] = minnn.cross_entropy
    batch_size: int = 128
    weight_decay: float = 0


LENET = MODELS["lenet"]  # the network and the sizes of `minnn train --model lenet`
ROWS = [
    Row("linear", 12.0, "trained with cross-entropy", mlp, epochs=1, lr=0.1),
    Row(
        "300 hidden, squared error", 4.7, "ReLU units, and nothing squashes the outputs",
        lambda: mlp(300), epochs=2, lr=1.0, loss=squared_error,
    ),
    Row(
        "300 + 100 hidden", 3.05, "ReLU units, trained with cross-entropy",
        lambda: mlp(300, 100), epochs=3, lr=0.2,
    ),
    Row(
        "800 hidden, cross-entropy", 1.6, "ReLU units, smoothed labels, dropout on the pixels",
        lambda: mlp(800, dropout=0.1), epochs=12, lr=0.5,
        loss=nn.CrossEntropyLoss(label_smoothing=0.1),
    ),
    Row(
        "LeNet-5", 0.95,
        "ReLU units; max pooling for learnt averaging; the second convolution sees all six maps; "
        "a linear output with cross-entropy for radial basis functions; dropout; weight decay",
        lambda: LENET.build((1, 28, 28), 10), LENET.sizes.epochs, LENET.sizes.lr,
        batch_size=LENET.sizes.batch_size, weight_decay=LENET.weight_decay,
    ),
]  # fmt: skip

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--rows", type=int, nargs="+", choices=range(1, 6), default=range(1, 6))
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--validation", action="store_true", help="measure on 10,000 held-out images")
parser.add_argument("--small", action="store_true", help="one epoch of 5,000 images: no contest")
options = parser.parse_args()

minnn.manual_seed(0)
training, test = minnn.data.mnist()
unseen: tuple[Tensor, ...] = test
x, y = training
if options.validation:
    (x, y), unseen = minnn.data.split(x, y, fraction=1 / 6)
rows = 5000 if options.small else None
x, y, x_unseen, y_unseen = (each[:rows].to_device(options.device) for each in (x, y, *unseen))

missed = []
print(f"{'network':<27}{'published':>10}{'validation' if options.validation else 'test':>12}")
for row in (ROWS[number - 1] for number in options.rows):
    minnn.manual_seed(options.seed)
    model = row.build().to_device(options.device)
    epochs = 1 if options.small else row.epochs
    schedule = optim.linear_decay(row.lr, epochs * math.ceil(len(x) / row.batch_size))
    optimizer = optim.SGD(model.parameters(), schedule, 0.9, row.weight_decay, nesterov=True)
    minnn.fit(
        model, x, y, loss=row.loss, optimizer=optimizer,
        epochs=epochs, batch_size=row.batch_size, progress=False,
    )  # fmt: skip
    wrong = (minnn.predict(model, x_unseen).argmax(axis=1) != y_unseen).sum().item()
    error = 100 * wrong / len(y_unseen)
    print(f"{row.name:<27}{row.published:>9.2f}%{error:>11.2f}%   {row.differences}", flush=True)
    if error > (30 if options.small else row.published):
        missed.append(row.name)
assert not missed, f"too many errors: {missed}"
