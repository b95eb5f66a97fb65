import re

import numpy as np
import pytest

import minnn
from minnn import nn, optim


def one_step(device):
    model = nn.Sequential(nn.Linear(5, 7), nn.ReLU(), nn.Linear(7, 3)).to_device(device)
    optimizer = optim.SGD(model.parameters(), 0.1)
    x, y = minnn.ones(4, 5, device=device), minnn.Tensor([0, 1, 2, 0], device=device)
    with minnn.profile() as p:
        minnn.cross_entropy(model(x), y).backward()
        optimizer.step()
    return p


def test_ops_are_counted_forward_and_backward(device):
    calls = {name: row.calls for name, row in one_step(device).ops.items()}
    assert calls == {
        "linear": 2, "relu": 1, "cross_entropy": 1, "SGD update": 4,
        "linear backward": 5, "relu backward": 1, "cross_entropy backward": 1,
    }  # fmt: skip


def test_the_cpu_has_times_and_no_launches():
    p = one_step("cpu")
    assert all(row.seconds > 0 for row in p.ops.values())
    assert (p.launches, p.copies) == (0, [])
    assert re.match(r"op +calls +ms\n", repr(p))


def test_the_simulator_has_counts_and_no_times():
    p = one_step("sim")
    assert all(row.seconds is None for row in [*p.ops.values(), *p.kernels.values()])
    assert p.ops["linear"].launches == 2
    assert p.ops["SGD update"].launches == 4
    assert "global reads" in repr(p)
    assert " ms" not in repr(p)


def test_the_simulator_counts_global_memory_traffic():
    a = minnn.ones(100, device="sim")
    with minnn.profile() as p:
        a + a
    (row,) = p.kernels.values()
    assert (row.launches, row.reads, row.writes) == (1, 200, 100)


def test_every_copy_has_its_bytes_and_the_users_line(kernel_device):
    minnn.ones(1, device=kernel_device).item()  # reads whatever alarm an earlier test left armed
    with minnn.profile() as p:
        x = minnn.Tensor(np.ones((3, 4))).to_device(kernel_device)
        x[0, 0].item()
        repr(x)
    assert [(c.direction, c.nbytes) for c in p.copies] == [
        ("to_device", 48), ("to_host", 4), ("to_host", 48),
    ]  # fmt: skip
    for copy, code in zip(
        p.copies, ["to_device(kernel_device)", ".item()", "repr(x)"], strict=True
    ):
        assert "test_profile.py" in copy.line
        assert copy.line.endswith(code)
        assert copy.line in repr(p)


def test_nothing_is_counted_after_the_block_even_if_it_failed():
    x = minnn.ones(2)
    with pytest.raises(minnn.ShapeError), minnn.profile() as p:
        x @ minnn.ones(3)
    x + x
    assert list(p.ops) == ["matmul"]


def test_a_move_from_the_simulator_has_no_time_either():
    x = minnn.ones(2, device="sim")
    with minnn.profile() as p:
        x.to_host()
    assert p.ops["to_device"].seconds is None
