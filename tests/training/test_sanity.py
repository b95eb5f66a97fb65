"""Training that would go wrong without a word gets the right result, or a sentence."""

import functools
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from op_table import read

import minnn
from minnn import ShapeError, Tensor, nn, optim


def fit(model, x, y, loss=minnn.mse_loss, optimizer=None, epochs=1, batch_size=2, **options):
    optimizer = optimizer or optim.SGD(model.parameters(), 0.1)
    options |= {"epochs": epochs, "batch_size": batch_size, "progress": False}
    return minnn.fit(model, x, y, loss=loss, optimizer=optimizer, **options)


@pytest.fixture
def x(device):
    return minnn.normal((12, 3), device=device)


class Running(nn.Layer):
    """A layer of the user's own, whose forward is any function of (itself, x)."""

    def __init__(self, function):
        self.function, self.linear = function, nn.Linear(3, 3)

    def forward(self, x):
        return self.function(self, x)


def test_cross_entropy_of_one_class_against_probabilities_raises(device):
    with pytest.raises(ShapeError, match="always 0.*binary_cross_entropy_with_logits"):
        minnn.cross_entropy(
            Tensor([[2.0], [-1]], device=device), Tensor([[1.0], [0]], device=device)
        )


def test_nll_loss_warns_of_raw_scores_and_not_of_logarithms(device):
    scores, labels = Tensor([[2.0, 0]], device=device), Tensor([0], device=device)
    with pytest.warns(UserWarning, match="log_softmax"):
        minnn.nll_loss(scores, labels)
    with warnings.catch_warnings(action="error"):
        minnn.nll_loss(minnn.log_softmax(scores), labels)


@pytest.mark.parametrize("outputs", [[0.1, 0.3, 0.7, 0.9], [0.1, 0.3, 0.7, 0.9, 2]])
def test_a_threshold_never_comes_from_the_values(device, outputs):
    model = Running(lambda self, x: x + 0 * self.linear.bias[0]).to_device(device)
    x, y = Tensor(outputs, device=device)[:, None], minnn.ones(len(outputs), 1, device=device)
    with pytest.raises(ValueError, match="loss="):
        minnn.evaluate(model, x, y)
    assert minnn.evaluate(model, x, y, loss=minnn.mse_loss).accuracy == 1 - 2 / len(outputs)
    assert minnn.evaluate(model, x, y, loss=nn.BCEWithLogitsLoss()).accuracy == 1
    history = fit(model, x, y, loss=lambda a, b: abs(a - b).mean(), validation=(x, y))
    assert history.val_accuracy == [None]


class Frozen(nn.BatchNorm1d):
    def train(self, mode=True):
        return super().train(False)


@pytest.mark.parametrize("how", ["eval", "override", "override, model in eval", "whole model"])
def test_a_frozen_batch_norm_stays_frozen(device, x, how):
    norm = Frozen(3) if how.startswith("override") else nn.BatchNorm1d(3)
    model = nn.Sequential(nn.Sequential(norm), nn.Linear(3, 3)).to_device(device)
    if how != "override":
        (model[0] if how == "eval" else model).eval()
    fit(model, x, x, epochs=2, validation=(x, x))
    assert norm.num_batches_tracked.item() == (12 if how == "whole model" else 0)
    assert read(norm.running_mean).any() == (how == "whole model")


@pytest.mark.parametrize("make", [nn.Dropout, lambda: nn.Linear(3, 3), lambda: nn.BatchNorm1d(3)])
def test_a_layer_with_a_mode_or_weights_cannot_be_made_in_forward(device, x, make):
    with pytest.raises(RuntimeError, match="Running.forward makes .* __init__"):
        minnn.predict(Running(lambda self, x: make()(x)).to_device(device), x)
    harmless = Running(lambda self, x: nn.Sequential(self.linear, nn.ReLU())(x)).to_device(device)
    assert minnn.predict(harmless, x).min().item() == 0


def test_a_layer_that_a_sequential_would_never_run_is_refused():
    model = nn.Sequential(nn.Linear(3, 3))
    for value in (nn.Linear(3, 1), [nn.ReLU()]):
        with pytest.raises(TypeError, match=r"\.head would never run.*Sequential\(\*model"):
            model.head = value
    assert len(model.parameters()) == 2


@pytest.mark.parametrize("change", ["replaced", "replaced by an older one", "added"])
def test_a_layer_that_came_after_the_optimizer_is_named(device, x, change):
    older = nn.Linear(3, 3)
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU() if change == "added" else nn.Linear(3, 3))
    optimizer = optim.SGD(model.parameters(), 0.1)
    model.layers[1] = older if "older" in change else nn.Linear(3, 3)
    before = read(model[0].weight)
    with pytest.raises(ValueError, match="'1.weight' is not in the optimizer"):
        fit(model.to_device(device), x, x, optimizer=optimizer)
    assert (read(model[0].weight) == before).all()


def test_an_optimizer_may_hold_only_part_of_a_model(device, x):
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)).to_device(device)
    before = [read(layer.weight) for layer in model]
    fit(model, x, x, optimizer=optim.SGD(model[1].parameters(), 0.1))
    assert [(read(model[n].weight) == before[n]).all() for n in range(2)] == [True, False]


def test_a_loss_that_only_looks_like_minnns_is_called_at_every_step(device, x):
    calls = []

    @functools.wraps(minnn.mse_loss)
    def counting(outputs, targets):
        calls.append(1)
        return minnn.mse_loss(outputs, targets)

    fit(nn.Linear(3, 3).to_device(device), x, x, loss=counting)
    assert len(calls) == 6


def test_threads_that_train_at_once_each_get_what_they_would_alone(device):
    def train(seed, together=None):
        minnn.manual_seed(seed)
        model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Linear(3, 3)).to_device(device)
        x = minnn.normal((40, 3), device=device)
        if together:
            together.wait()
        with minnn.profile() as p:
            for _ in range(10):
                fit(model, x, x)
        return [read(each).tobytes() for each in model.parameters()], p.ops["linear"].calls

    alone, together = [train(seed) for seed in range(3)], threading.Barrier(3)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(train, range(3), [together] * 3)) == alone


def test_a_weight_that_the_last_step_makes_infinite_is_an_error(device):
    model, x = nn.Linear(1, 1).to_device(device), minnn.full((2, 1), 1e10, device=device)
    with pytest.raises(FloatingPointError, match="a weight stopped being a finite number"):
        fit(model, x, x * -1, optimizer=optim.SGD(model.parameters(), 1e30))


@pytest.mark.parametrize("scale", [1, 255])
def test_a_run_no_better_than_guessing_gives_the_inputs_range(scale):
    x, y = (part[:6400] for part in minnn.data.mnist()[0])
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit(model, x * scale, y, minnn.cross_entropy, optimizer, batch_size=64)
    assert ["from 0 to 255" in str(each.message) for each in caught] == [True] * (scale == 255)


@pytest.mark.parametrize(
    "keeping",
    [
        "self.last = y",
        "self.last = x",
        "self.last = self.linear.weight",
        "self.seen.append(y.detach())",
        "self.seen.append(x)",
        "self.named['y'] = [y]",
    ],
)
def test_a_tensor_first_stored_in_forward_is_not_state(device, x, keeping, tmp_path):
    def forward(self, x):
        y = self.linear(x)
        exec(keeping, {"self": self, "x": x, "y": y})
        self.total = self.total + 1  # this one was there before, so it is state
        return y

    def build():
        model = Running(forward)
        model.last, model.seen, model.named, model.total = None, [], {}, minnn.zeros(1)
        return model.to_device(device)

    model, fresh = build(), build()
    fit(model, x, x)
    for each in (model, fresh):  # these come from outside, though after a call
        each.named["mask"], each.mean = minnn.ones(2), each.linear(x).detach()
    minnn.save(tmp_path / "file", model)
    minnn.load(tmp_path / "file", fresh)
    assert set(model.state_dict()) == {
        "linear.weight",
        "linear.bias",
        "total",
        "named.mask",
        "mean",
    }
    assert (fresh.total.item(), read(fresh.mean).tolist()) == (6, read(model.mean).tolist())


def test_a_count_of_shape_one_loads_as_other_libraries_write_it(device):
    norm = nn.BatchNorm1d(2).to_device(device)
    norm.load_state_dict(norm.state_dict() | {"num_batches_tracked": np.array([7])})
    assert (norm.num_batches_tracked.shape, norm.num_batches_tracked.item()) == ((), 7)
