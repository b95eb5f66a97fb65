"""Squeeze each digit's 784 pixels through 16 numbers, and draw what comes out the other side."""

import argparse

from matplotlib import pyplot

import minnn
from minnn import nn, optim

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--small", action="store_true", help="one epoch of 2,000 images")
parser.add_argument("--picture", help="save the picture to this file instead of showing it")
options = parser.parse_args()
rows, epochs, batch_size, goal = (2000, 1, 16, 0.8) if options.small else (60_000, 3, 128, 0.35)

minnn.manual_seed(0)
(x, _), (x_test, _) = minnn.data.mnist()
x, x_test = (images[:rows].reshape(-1, 784).to_device(options.device) for images in (x, x_test))

encoder = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 16))
decoder = nn.Sequential(nn.Linear(16, 128), nn.ReLU(), nn.Linear(128, 784))
model = nn.Sequential(encoder, decoder).to_device(options.device)
optimizer = optim.Adam(model.parameters(), lr=0.003)
loss = minnn.binary_cross_entropy_with_logits  # each pixel is a probability of ink
minnn.fit(model, x, x, loss=loss, optimizer=optimizer, epochs=epochs, batch_size=batch_size)

rebuilt = minnn.sigmoid(minnn.predict(model, x_test))
error = minnn.mse_loss(rebuilt, x_test).item()
baseline = ((x_test - x.mean(axis=0)) ** 2).mean().item()
print(f"squared error {error:.4f} a pixel; always drawing the average digit gives {baseline:.4f}")
assert error < goal * baseline

figure = pyplot.figure(figsize=(9, 4), layout="constrained")
panels = {"Test digits": x_test, "Rebuilt from 16 numbers": rebuilt}
halves = figure.add_gridspec(1, 2)
for side, (title, images) in enumerate(panels.items()):
    panel = figure.add_subfigure(halves[side])
    minnn.plot.images(images[:16].reshape(-1, 28, 28), figure=panel)
    panel.suptitle(title)
if options.picture:
    figure.savefig(options.picture)
else:
    pyplot.show()
