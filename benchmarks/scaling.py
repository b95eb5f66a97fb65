"""Ten times the rows, the depth or the graph should cost ten times as much, and no more."""

import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from machine import print_table, seconds

import minnn
from minnn import nn, optim


def training(rows: int, depth: int) -> Callable[[], object]:
    hidden = [layer for _ in range(depth) for layer in (nn.Linear(40, 40), nn.Tanh())]
    model = nn.Sequential(*hidden, nn.Linear(40, 5))
    x, y = minnn.normal((rows, 40)), minnn.Tensor(np.arange(rows) % 5)
    options = {"loss": minnn.cross_entropy, "epochs": 1, "batch_size": 50, "progress": False}
    return lambda: minnn.fit(model, x, y, optimizer=optim.Adam(model.parameters()), **options)


def chain(length: int) -> Callable[[], object]:
    def work() -> None:
        value = minnn.ones(10, requires_grad=True)
        for _ in range(length):
            value = minnn.tanh(value) + value
        value.sum().backward()

    return work


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def long_run(traced: bool) -> list[float]:
    """Per 1,000 of 10,000 steps on MNIST, whose dark borders let momentum fade: us, or bytes."""
    x, y = minnn.data.mnist()[0]
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 10))
    optimizer, figures = optim.SGD(model.parameters(), 0.02, 0.9), []
    if traced:
        tracemalloc.start()
    for _ in range(10):
        start = time.perf_counter()
        for images, labels in minnn.data.batches(
            x[:20_000], y[:20_000], batch_size=20, shuffle=True
        ):
            optimizer.zero_grad()
            minnn.cross_entropy(model(images), labels).backward()
            optimizer.step()
        elapsed = 1000 * (time.perf_counter() - start)
        figures.append(tracemalloc.get_traced_memory()[0] if traced else elapsed)
    tracemalloc.stop()
    return figures


def main() -> None:
    minnn.manual_seed(0)
    pairs = {
        "rows, 5,000 to 50,000": (training(5000, 2), training(50_000, 2)),
        "layers, 20 to 200": (training(500, 20), training(500, 200)),
        "graph length, 4,000 to 40,000": (chain(2000), chain(20_000)),
    }
    rows = [
        [name, *(f"{cost(large) / cost(small):.1f}x" for cost in (seconds, peak_bytes))]
        for name, (small, large) in pairs.items()
    ]
    first_to_last = (figures[-1] / figures[0] for figures in map(long_run, (False, True)))
    rows.append(
        ["the last 1,000 of 10,000 steps over the first", *(f"{r:.2f}x" for r in first_to_last)]
    )
    print_table(["growth", "time", "memory"], rows)


if __name__ == "__main__":
    main()
