"""The job of ``minnn train``, from start to test accuracy, in PyTorch or in JAX.

    python benchmarks/peer_train.py torch|jax|torch-lenet

The network, the recipe and the data are those of minnn's default run, or of ``--model lenet``.
"""

import gzip
import sys
from importlib import resources

import numpy as np

LENET = sys.argv[-1] == "torch-lenet"
EPOCHS, BATCH, RATE, DECAY = (10, 64, 0.05, 3e-4) if LENET else (3, 200, 0.6, 0)
SMOOTHING = 0.05


def read(prefix: str) -> tuple[np.ndarray, np.ndarray]:
    def file(name: str, header: int) -> np.ndarray:
        packed = (resources.files("minnn_datasets") / f"{prefix}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    pixels = file("images-idx3", 16).reshape(-1, 784)
    return pixels / np.float32(255), file("labels-idx1", 8).astype(np.int64)


def schedule(rows: int):
    """Each step's rate and rows."""
    random, starts = np.random.default_rng(0), range(0, rows, BATCH)
    steps = EPOCHS * len(starts)
    for epoch in range(EPOCHS):
        order = random.permutation(rows)
        for step, start in enumerate(starts, epoch * len(starts)):
            rate = RATE * min((step + 1) / (0.2 * steps), (steps - step) / (0.8 * steps), 1)
            yield rate, order[start : start + BATCH]


def with_torch(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 10))
    if LENET:
        model = nn.Sequential(
            nn.Unflatten(1, (1, 28, 28)), nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
            nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2),
            nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10),
        ).to(memory_format=torch.channels_last)  # fmt: skip
        for weight in list(model.parameters())[::2]:
            nn.init.kaiming_uniform_(weight)
    optimizer = torch.optim.SGD(model.parameters(), RATE, 0.9, 0, DECAY, nesterov=True, fused=True)
    for rate, rows in schedule(len(x)):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        outputs, labels = model(torch.from_numpy(x[rows])), torch.from_numpy(y[rows])
        nn.functional.cross_entropy(outputs, labels, label_smoothing=SMOOTHING).backward()
        optimizer.step()
    return model.eval()(torch.from_numpy(x_test)).detach().numpy()


def with_jax(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    import jax

    def model(p, inputs):
        return jax.nn.relu(inputs @ p[0] + p[1]) @ p[2] + p[3]

    def loss(p, inputs, labels):
        targets = jax.nn.one_hot(labels, 10) * (1 - SMOOTHING) + SMOOTHING / 10
        return -(jax.nn.log_softmax(model(p, inputs)) * targets).sum(1).mean()

    def step(state, rate, inputs, labels):
        grads = jax.grad(loss)(state[0], inputs, labels)
        velocity = jax.tree.map(lambda v, g: 0.9 * v + g, state[1], grads)
        moved = jax.tree.map(lambda p, v, g: p - rate * (g + 0.9 * v), state[0], velocity, grads)
        return moved, velocity

    random = np.random.default_rng(0)
    shapes = [((784, 200), 784), (200, 784), ((200, 10), 200), (10, 200)]
    params = [np.float32(random.uniform(-1, 1, shape) / fan**0.5) for shape, fan in shapes]
    state, run = (params, [np.zeros_like(p) for p in params]), jax.jit(step, donate_argnums=0)
    for rate, rows in schedule(len(x)):
        state = run(state, rate, x[rows], y[rows])
    return np.asarray(jax.jit(model)(state[0], x_test))


if __name__ == "__main__":
    (x, y), (x_test, y_test) = read("train"), read("t10k")
    scores = (with_jax if sys.argv[1] == "jax" else with_torch)(x, y, x_test)
    print(f"test accuracy {np.mean(scores.argmax(1) == y_test):.1%}")
