"""The host's share of a training step on "cuda", on the software GPU.

    tests/soft_gpu/run python benchmarks/host_cost.py

The network is tiny, and the time inside its kernels is taken off. What is left is minnn's Python,
which no GPU can make up for. A real driver adds time of its own to each call.
"""

import time
from collections.abc import Callable

from machine import print_table
from soft_gpu.loader import count

import minnn
from minnn import nn, optim

STEPS, BATCH = 400, 4


def epochs(device: str) -> tuple[Callable[[], object], Callable[[], object]]:
    model = nn.Sequential(nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 10)).to_device(device)
    optimizer = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    x = minnn.normal((STEPS * BATCH, 16), device=device)
    y = minnn.zeros(STEPS * BATCH, dtype="int64", device=device)
    options = {"loss": minnn.cross_entropy, "optimizer": optimizer, "batch_size": BATCH}

    def loop() -> None:
        for inputs, labels in minnn.data.batches(x, y, batch_size=BATCH, shuffle=True):
            optimizer.zero_grad()
            minnn.cross_entropy(model(inputs), labels).backward()
            optimizer.step()

    return loop, lambda: minnn.fit(model, x, y, **options, epochs=1, progress=False)


def microseconds(epoch: Callable[[], object]) -> float:
    start = time.perf_counter_ns() - count("kernel_nanoseconds")
    epoch()
    return (time.perf_counter_ns() - count("kernel_nanoseconds") - start) / STEPS / 1000


def main() -> None:
    names = 'the loop on "cuda"', '`fit` on "cuda"', 'the loop on "cpu", arithmetic and all'
    contestants = *epochs("cuda"), epochs("cpu")[0]
    rounds = [[microseconds(epoch) for epoch in contestants] for _ in range(5)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    rows = [[n, f"{t:.0f}", f"{t / best[-1]:.2f}"] for n, t in zip(names, best, strict=True)]
    print_table(["a step", "microseconds", 'against "cpu"'], rows)


if __name__ == "__main__":
    main()
