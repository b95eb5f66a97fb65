"""5a. Five broken runs.

Each function trains a model on (x, y) and returns its scores for ``x_new``. Each runs without an
error and learns badly, because of one mistake. Find it, and mend it by changing a line or two.
Print the loss, look at the data, and watch the weights, instead of just training for longer.
"""

import minnn
from minnn import Tensor, nn, optim


def mlp() -> nn.Sequential:
    """There is no mistake in here."""
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))


def step(model: nn.Layer, optimizer: optim.Optimizer, x: Tensor, y: Tensor) -> None:
    """Nor in here."""
    optimizer.zero_grad()
    minnn.cross_entropy(model(x), y).backward()
    optimizer.step()


def run_1(x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
    """Digits from a scanner."""
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    # BEGIN SOLUTION
    x, x_new = x / 255, x_new / 255
    # STUDENT: x, x_new = x.astype("float32"), x_new.astype("float32")
    # END SOLUTION
    for _ in range(3):
        for images, labels in minnn.data.batches(x, y, batch_size=32, shuffle=True):
            step(model, optimizer, images, labels)
    return minnn.predict(model, x_new)


def run_2(x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
    """Digits, some of which are set aside for validation."""
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    # BEGIN SOLUTION
    (x, y), _validation = minnn.data.split(x, y)
    # STUDENT: (x,), _validation_x = minnn.data.split(x)
    # STUDENT: (y,), _validation_y = minnn.data.split(y)
    # END SOLUTION
    for _ in range(3):
        for images, labels in minnn.data.batches(x, y, batch_size=32, shuffle=True):
            step(model, optimizer, images, labels)
    return minnn.predict(model, x_new)


def run_3(x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
    """Digits that were collected in ten folders."""
    model = mlp()
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for _ in range(3):
        # BEGIN SOLUTION
        for images, labels in minnn.data.batches(x, y, batch_size=32, shuffle=True):
            # STUDENT: for images, labels in minnn.data.batches(x, y, batch_size=32):
            # END SOLUTION
            step(model, optimizer, images, labels)
    return minnn.predict(model, x_new)


def run_4(x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
    """Digits, with a learning rate that falls as training goes on."""
    model, epochs = mlp(), 3
    # BEGIN SOLUTION
    schedule = optim.linear_decay(0.1, epochs * len(x) // 32)
    # STUDENT: schedule = optim.linear_decay(0.1, epochs)
    # END SOLUTION
    optimizer = optim.SGD(model.parameters(), lr=schedule, momentum=0.9)
    for _ in range(epochs):
        for images, labels in minnn.data.batches(x, y, batch_size=32, shuffle=True):
            step(model, optimizer, images, labels)
    return minnn.predict(model, x_new)


def run_5(x: Tensor, y: Tensor, x_new: Tensor) -> Tensor:
    """Points on three spirals."""
    # BEGIN SOLUTION
    model = nn.Sequential(
        nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3)
    )
    # STUDENT: model = nn.Sequential(nn.Linear(2, 32), nn.Linear(32, 32), nn.Linear(32, 3))
    # END SOLUTION
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    for _ in range(300):
        step(model, optimizer, x, y)
    return minnn.predict(model, x_new)
