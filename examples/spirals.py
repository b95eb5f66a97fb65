"""Separate three spirals, and draw the borders of a linear model beside those of a network."""

import argparse

from matplotlib import pyplot

import minnn
from minnn import nn, optim

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--picture", help="save the picture to this file instead of showing it")
options = parser.parse_args()

minnn.manual_seed(0)
x, y = (tensor.to_device(options.device) for tensor in minnn.data.spirals())
x_new, y_new = (tensor.to_device(options.device) for tensor in minnn.data.spirals())
models = {
    "No hidden layer": nn.Linear(2, 3),
    "32 hidden units": nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 3)),
}

figure, axes = pyplot.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
accuracies = []
for (name, model), ax in zip(models.items(), axes, strict=True):
    model.to_device(options.device)
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    minnn.fit(
        model, x, y, loss=minnn.cross_entropy, optimizer=optimizer,
        epochs=100, batch_size=100, progress=False,
    )  # fmt: skip
    accuracies.append((model(x_new).argmax(axis=1) == y_new).mean().item())
    minnn.plot.decision_boundary(model, x_new, y_new, ax)
    ax.set_title(f"{name}: {accuracies[-1]:.1%} of new points")
    print(ax.get_title())

assert accuracies[0] < 0.7, "straight borders cannot follow a spiral"
assert accuracies[1] > 0.95

if options.picture:
    figure.savefig(options.picture)
else:
    pyplot.show()
