import re

import pytest

import minnn
from minnn import Tensor, nn, randomness


def rows(model, shape, capsys):
    assert model.summary(shape) is None
    lines = capsys.readouterr().out.splitlines()
    return [re.split(r"\s{3,}", line) for line in lines[1:] if not line.startswith("-")]


def convnet():
    features = nn.Sequential(nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2))
    return nn.Sequential(features, nn.Flatten(), nn.Linear(864, 10))


@pytest.mark.parametrize("shape", [(1, 1, 28, 28), (1, 28, 28)])
def test_lists_layers_in_their_written_order_with_or_without_the_batch_axis(shape, capsys):
    assert rows(convnet(), shape, capsys) == [
        ["input", "(1, 1, 28, 28)"],
        ["(0.0) Conv2d", "(1, 6, 24, 24)", "156"],
        ["(0.1) ReLU", "(1, 6, 24, 24)", "0"],
        ["(0.2) MaxPool2d", "(1, 6, 12, 12)", "0"],
        ["(1) Flatten", "(1, 864)", "0"],
        ["(2) Linear", "(1, 10)", "8,650"],
        ["total", "8,806"],
    ]


def test_runs_on_the_models_device_and_inside_another_observer(device, capsys):
    with minnn.detect_nan():
        table = rows(nn.Linear(3, 2).to_device(device), (5, 3), capsys)
    assert table[1] == ["Linear", "(5, 2)", "8"]


def test_a_shape_that_fits_neither_reading_gives_both_errors():
    with pytest.raises(minnn.ShapeError, match=r"(?s)As a batch: conv2d.*As one example: Linear"):
        convnet().summary((1, 20, 20))


def test_shared_loose_and_frozen_parameters_add_up(capsys):
    class Twice(nn.Layer):
        def __init__(self):
            self.inner, self.scale = nn.Linear(2, 2), nn.Parameter([1.0], requires_grad=False)

        def forward(self, x):
            return self.inner(self.inner(x)) * self.scale

    counts = [row[-1] for row in rows(Twice(), (1, 2), capsys)[1:]]
    assert counts == ["6", "shared", "1", "7", "1"]


def test_changes_neither_the_model_nor_the_random_state(capsys):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout())
    state = randomness.get_state()
    rows(model, (1, 2), capsys)
    assert model[0].training
    assert model[0].num_batches_tracked.item() == 0
    assert randomness.get_state() == state


def test_a_layers_repr_shows_its_structure_and_unusual_settings():
    inner = nn.Sequential(nn.Conv2d(1, 6, 5, padding=2, bias=False), nn.ReLU())
    assert repr(nn.Sequential(inner, nn.Linear(3, 2, bias=False))).splitlines() == [
        "Sequential(",
        "  (0): Sequential(",
        "    (0): Conv2d(1, 6, kernel_size=(5, 5), padding=(2, 2), bias=False)",
        "    (1): ReLU()",
        "  )",
        "  (1): Linear(in_features=3, out_features=2, bias=False)",
        ")",
    ]


def test_a_tensors_repr_shows_what_is_not_the_default(device):
    place = "" if device == "cpu" else f", device='{device}'"
    x = Tensor([1.0, 2.5], device=device, requires_grad=True)
    assert repr(x) == f"Tensor([1. , 2.5]{place}, requires_grad=True)"
    assert repr(x + x) == f"Tensor([2., 5.]{place}, op=add)"
