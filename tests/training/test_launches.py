"""What one training step of each race network asks of a GPU. Recorded, not executed."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import minnn
from minnn import nn, optim
from minnn.backends import runtime_for

RACE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "workloads.py"))["RACE"]


@pytest.mark.parametrize(
    ("name", "launches"), [("mlp", 23), ("wide", 36), ("lenet", 58), ("convnet", 41)]
)
def test_a_steady_step_has_few_launches_and_no_copy_or_allocation(name, launches):
    w = RACE[name]
    model = nn.Sequential(*(getattr(nn, kind)(*args) for kind, *args in w.layers)).to_device("sim")
    parameters = model.parameters()
    optimizer = (
        optim.Adam(parameters) if w.optimizer == "adam" else optim.SGD(parameters, w.lr, 0.9)
    )
    shape = (6 * w.batch_size, *((1, 28, 28) if w.takes_images else (784,)))
    x, y = (minnn.Tensor(a, device="sim") for a in (np.zeros(shape), np.zeros(shape[0], int)))
    batches = minnn.data.batches(x, y, batch_size=w.batch_size, shuffle=True)

    def step():
        with runtime_for("sim").recording(execute=False) as recorded:
            inputs, labels = next(batches)
            optimizer.zero_grad()
            minnn.cross_entropy(model(inputs), labels).backward()
            optimizer.step()
        return len(recorded)

    for _ in range(3):  # these make the optimizer's state and fill the pool
        step()
    with minnn.profile() as p:
        counts = [step() for _ in range(3)]
    assert counts == [launches] * 3
    assert (p.copies, p.allocations) == ([], 0)
