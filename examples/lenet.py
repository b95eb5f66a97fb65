"""Train a LeNet on MNIST, and show the digits that it gets wrong."""

import argparse
import math

from matplotlib import pyplot

import minnn
from minnn import Tensor, nn, optim


class LeNet(nn.Layer):
    def __init__(self) -> None:
        self.conv1 = nn.Conv2d(1, 6, 5, padding=2)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.classifier = nn.Sequential(
            nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(),
            nn.Linear(84, 10),
        )  # fmt: skip
        for parameter in self.parameters():
            if parameter.ndim > 1:  # five layers deep, the default weights start slowly
                nn.init.kaiming_uniform_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        x = minnn.relu(minnn.max_pool2d(self.conv1(x), 2))  # (N, 6, 14, 14)
        x = minnn.relu(minnn.max_pool2d(self.conv2(x), 2))  # (N, 16, 5, 5)
        scores: Tensor = self.classifier(x)
        return scores


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--small", action="store_true", help="one epoch of 1,000 images")
parser.add_argument("--picture", help="save the picture to this file instead of showing it")
options = parser.parse_args()
rows, epochs, batch_size, goal = (1000, 1, 16, 0.70) if options.small else (60_000, 2, 64, 0.98)

minnn.manual_seed(0)
training, test = minnn.data.mnist()
x, y = (tensor[:rows].to_device(options.device) for tensor in training)
x_test, y_test = (tensor[:rows].to_device(options.device) for tensor in test)

model = LeNet().to_device(options.device)
schedule = optim.cosine_decay(0.002, steps=epochs * math.ceil(rows / batch_size))
optimizer = optim.Adam(model.parameters(), lr=schedule)
loss = minnn.cross_entropy
minnn.fit(model, x, y, loss=loss, optimizer=optimizer, epochs=epochs, batch_size=batch_size)

scores = minnn.predict(model, x_test)
accuracy = (scores.argmax(axis=1) == y_test).mean().item()
print(f"test accuracy {accuracy:.2%}")
assert accuracy > goal

figure = minnn.plot.mistakes(x_test, scores, y_test)
if options.picture:
    figure.savefig(options.picture)
else:
    pyplot.show()
