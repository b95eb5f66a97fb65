"""A checkpoint of format version 1 loads, and its training goes on as it would have.

Release 0.1.0 wrote each ``version1_NAME.safetensors`` after ``train``. It then called ``train``
once more, and put the weights that it reached into that file's ``info``.
"""

from pathlib import Path

import numpy as np
import pytest

import minnn
from minnn import nn, optim

FILES = Path(__file__).parent / "files"


class Clipped(optim.Adam):
    """A subclass saves Adam's state under its own kind."""

    def step(self):
        for parameter in self.params:
            parameter.grad = minnn.minimum(parameter.grad, 0.05)
        super().step()


class WithState(optim.Optimizer):
    """Its attribute is called ``state``, and has a key that Adam's state had."""

    def __init__(self, params):
        super().__init__(params, 0.05)
        self.state = {p: {"grads": 0.0} for p in self.params}

    def step(self):
        with minnn.no_grad():
            for p in self.params:
                self.state[p]["grads"] = 0.5 * self.state[p]["grads"] + p.grad
                p -= self.lr * self.state[p]["grads"]


class Holding(optim.Optimizer):
    """It holds an Adam, and nests that one's state in its own."""

    def __init__(self, params):
        super().__init__(params, 0.01)
        self.inner = optim.Adam(self.params, 0.01, (0.7, 0.9))

    def step(self):
        self.inner.step()

    def state_dict(self):
        return {"inner": self.inner.state_dict()}

    def load_state_dict(self, state):
        self.inner.load_state_dict(state["inner"])


#: The files were saved with the betas (0.8, 0.95), which a load must take from them.
OPTIMIZERS = {"adam": optim.Adam, "subclass": Clipped, "state": WithState, "holding": Holding}


def network():
    return nn.Sequential(
        nn.Conv2d(1, 2, 2), nn.Tanh(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(8, 3)
    )


def train(model, optimizer, device="cpu"):
    x = minnn.Tensor(np.sin(np.arange(20 * 9.0)).reshape(20, 1, 3, 3), device=device)
    y = minnn.Tensor(np.arange(20) % 3, device=device)
    options = {"loss": minnn.cross_entropy, "epochs": 2, "batch_size": 4, "progress": False}
    minnn.fit(model, x, y, optimizer=optimizer, **options)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_goes_on_as_it_did_in_that_release(name, device):
    model = network().to_device(device)
    optimizer = OPTIMIZERS[name](model.parameters())
    reached = minnn.load(FILES / f"version1_{name}.safetensors", model, optimizer)
    train(model, optimizer, device)
    assert reached.keys() == model.state_dict().keys()
    for key, tensor in model.state_dict().items():
        np.testing.assert_allclose(tensor.to_host().numpy(), reached[key], rtol=1e-5, atol=1e-6)


def test_adams_moments_are_the_papers(tmp_path):
    layer = nn.Linear(1, 1, bias=False)
    optimizer = optim.Adam(layer.parameters(), betas=(0.75, 0.5))
    layer(minnn.Tensor([[2.0]])).backward()
    optimizer.step()
    minnn.save(tmp_path / "file", layer, optimizer)
    resumed = optim.Adam(layer.parameters())
    minnn.load(tmp_path / "file", layer, resumed)
    state = {name: value.item() for name, value in resumed.state_dict().items()}
    assert state == {"steps": 1, "0.updates": 1, "0.m": 0.25 * 2, "0.v": 0.5 * 2**2}
