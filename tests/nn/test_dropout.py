"""Dropout's masks: the same on every device, and with no pattern that a network could learn."""

import numpy as np
import pytest
from op_table import Draw, read

import minnn
from minnn import nn

#: How many standard errors a statistic may stray. A true coin strays further once in 1.7 million.
SIGMAS = 5


def masks(count, shape, p=0.5, device="cpu"):
    layer, ones = nn.Dropout(p), minnn.ones(shape, device=device)
    return np.array([read(layer(ones)) > 0 for _ in range(count)])


def stray(a, b, p=0.5):
    """The correlation of two lots of draws, in standard errors."""
    return abs(np.mean((a - (1 - p)) * (b - (1 - p)))) / (p * (1 - p)) * np.sqrt(a.size)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_a_share_p_is_dropped_and_the_rest_is_scaled(device, p):
    x = minnn.ones(40_000, device=device, requires_grad=True)
    y = nn.Dropout(p)(x)
    y.sum().backward()
    assert np.unique(read(y)) == pytest.approx([0, 1 / (1 - p)])
    assert np.mean(read(y) == 0) == pytest.approx(p, abs=SIGMAS * np.sqrt(p * (1 - p)) / 200)
    np.testing.assert_array_equal(read(x.grad), read(y))


def test_nothing_is_dropped_in_evaluation_or_at_zero_and_everything_at_one(device):
    x = minnn.ones(100, device=device)
    assert read(nn.Dropout().eval()(x)).tolist() == read(nn.Dropout(0)(x)).tolist() == [1] * 100
    assert read(nn.Dropout(1)(x)).tolist() == [0] * 100


def test_a_seed_gives_the_same_masks_on_every_device_and_in_every_memory_order(device):
    wanted = masks(1, (5, 6, 7))[0]
    for seed in range(8):
        minnn.manual_seed(0)
        x = Draw.seeded(seed).tensor(np.ones((5, 6, 7), "float32"), device)
        np.testing.assert_array_equal(read(nn.Dropout()(x)) > 0, wanted)


@pytest.mark.parametrize("p", [0.2, 0.5])
def test_neighbours_are_independent_in_each_mask(p):
    for mask in masks(12, 2**16, p):
        for gap in (1, 2, 3, 7, 28, 120, 784, *(2**power for power in range(2, 16))):
            assert stray(mask[gap:], mask[:-gap], p) < SIGMAS


@pytest.mark.parametrize("p", [0.2, 0.5])
def test_steps_are_independent(p):
    steps = masks(120, 4096, p) - (1 - p)
    correlations = steps @ steps.T / (p * (1 - p)) / np.sqrt(4096)
    assert np.abs(np.triu(correlations, 1)).max() < SIGMAS


def test_no_unit_or_pair_of_units_is_favoured_over_many_steps():
    steps = masks(2000, 100) * 2.0 - 1
    assert np.abs(steps.sum(axis=0)).max() / np.sqrt(2000) < SIGMAS
    assert np.abs(np.triu(steps.T @ steps, 1)).max() / np.sqrt(2000) < SIGMAS
    assert steps.sum(axis=1).var() == pytest.approx(100, rel=SIGMAS * np.sqrt(2 / 2000))
