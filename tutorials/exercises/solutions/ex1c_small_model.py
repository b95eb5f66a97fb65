"""1c. On a budget.

A single Linear(784, 10) has 7,850 parameters. Do better with fewer: at most 7,000 parameters, and
at least 92% on digits that the model has not seen. ``model.summary((1, 1, 28, 28))`` shows where
the parameters go. Does the first layer need every pixel? Look through the layers in ``minnn.nn``.
"""

import minnn
from minnn import Tensor, nn, optim


def train(images: Tensor, labels: Tensor) -> nn.Layer:
    """Return a model trained on these 20,000 images (N, 1, 28, 28). A few seconds are enough."""
    # BEGIN SOLUTION
    model = nn.Sequential(
        nn.AvgPool2d(2), nn.Flatten(), nn.Linear(196, 32), nn.ReLU(), nn.Linear(32, 10)
    )
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    loss = minnn.cross_entropy
    minnn.fit(model, images, labels, loss=loss, optimizer=optimizer, epochs=5, batch_size=128)
    return model
    # END SOLUTION
