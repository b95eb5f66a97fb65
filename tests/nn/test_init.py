"""Starting values have the distributions that PyTorch's have."""

import numpy as np
import pytest
from op_table import read

import minnn
from minnn import nn


def assert_same_distribution(ours, theirs):
    shares = np.linspace(0.02, 0.98, 13)
    wanted = np.quantile(theirs.detach().numpy(), shares)
    assert np.quantile(read(ours), shares) == pytest.approx(wanted, abs=0.04 * wanted.max())


@pytest.mark.parametrize("shape", [(300, 100), (40, 120, 3, 2)], ids=str)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("uniform_", (-1, 3)),
        ("normal_", (1, 2)),
        ("xavier_uniform_", (2,)),
        ("xavier_normal_", ()),
        ("kaiming_uniform_", ()),
        ("kaiming_normal_", ()),
    ],
)
def test_an_initialiser_draws_as_pytorchs_does(torch, name, settings, shape):
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(minnn.zeros(shape), *settings)
    assert_same_distribution(ours, getattr(torch.nn.init, name)(torch.zeros(shape), *settings))


@pytest.mark.parametrize(("name", "sizes"), [("Linear", (6, 9000)), ("Conv2d", (2, 9000, (3, 1)))])
def test_a_layer_starts_as_pytorchs_does(torch, name, sizes):
    torch.manual_seed(0)
    layer, twin = getattr(nn, name)(*sizes), getattr(torch.nn, name)(*sizes)
    for ours, theirs in zip(layer.parameters(), twin.parameters(), strict=True):
        assert ours.shape == theirs.shape
        assert_same_distribution(ours, theirs)


def test_an_initialiser_refills_the_parameter_itself_alike_on_every_device(device):
    layers = [nn.Linear(3, 2).to_device(where) for where in ("cpu", device)]
    for layer in layers:
        minnn.manual_seed(1)
        assert nn.init.xavier_normal_(layer.weight) is layer.weight
        assert not read(nn.init.zeros_(layer.bias)).any()
    assert (layer.weight.requires_grad, layer.weight.device) == (True, device)
    np.testing.assert_array_equal(*(read(layer.weight) for layer in layers))


def test_a_bias_has_no_fans():
    with pytest.raises(minnn.ShapeError, match="use zeros_ for a bias"):
        nn.init.kaiming_normal_(minnn.zeros(3))
