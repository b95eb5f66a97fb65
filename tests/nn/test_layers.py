"""Each layer against its namesake in torch.nn."""

import numpy as np
import pytest
from op_table import Draw, assert_close, read

import minnn
from minnn import Tensor, nn

IMAGES = (3, 4, 7, 6)


def twins(torch, device, name, *settings, **options):
    layer = getattr(nn, name)(*settings, **options)
    twin = getattr(torch.nn, name)(*settings, **options).double()
    state = {name: torch.tensor(read(tensor)) for name, tensor in layer.state_dict().items()}
    assert list(state) == list(twin.state_dict())
    twin.load_state_dict(state)
    return layer.to_device(device), twin


def check_one_pass(torch, device, layer, twin, array):
    x = Tensor(array, device=device, requires_grad=True)
    twin_x = torch.tensor(array, requires_grad=True)
    y, twin_y = layer(x), twin(twin_x)
    assert_close(y, twin_y.detach())
    weights = Draw.seeded(1).floats(y.shape)
    y.backward(Tensor(weights, device=device))
    twin_y.backward(torch.tensor(weights))
    for ours, theirs in zip([x, *layer.parameters()], [twin_x, *twin.parameters()], strict=True):
        assert_close(ours.grad, theirs.grad)


@pytest.mark.parametrize(
    ("name", "settings", "options", "shape"),
    [
        ("Linear", (6, 5), {}, (3, 6)),
        ("Linear", (6, 5), {"bias": False}, IMAGES),
        ("Linear", (6, 1), {}, (6,)),
        ("Conv2d", (4, 3, 3), {}, IMAGES),
        ("Conv2d", (4, 3, (2, 3), (2, 1), (0, 2), (3, 1)), {"bias": False}, IMAGES),
        ("MaxPool2d", (2,), {}, IMAGES),
        ("MaxPool2d", (3, 2, 1), {}, IMAGES),
        ("AvgPool2d", (2,), {}, IMAGES),
        ("AvgPool2d", ((3, 2), 1, 1), {}, IMAGES),
        ("LocalResponseNorm", (2,), {}, IMAGES),
        ("LocalResponseNorm", (3, 0.5, 0.6, 2), {}, IMAGES),
        ("Softmax", (1,), {}, IMAGES),
        ("LogSoftmax", (0,), {}, (3, 6)),
        *((name, (), {}, IMAGES) for name in ("Flatten", "ReLU", "Sigmoid", "Tanh")),
    ],
    ids=str,
)
def test_a_layer_equals_pytorchs(torch, device, name, settings, options, shape):
    layer, twin = twins(torch, device, name, *settings, **options)
    check_one_pass(torch, device, layer, twin, Draw.seeded(0).floats(shape))


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("BatchNorm1d", (5, 4), {}),
        ("BatchNorm1d", (1, 4, 6), {"eps": 0.1, "momentum": 0.6}),
        ("BatchNorm2d", IMAGES, {}),
    ],
    ids=str,
)
def test_batch_norm_equals_pytorchs_in_training_in_its_statistics_and_in_evaluation(
    torch, device, name, shape, options
):
    layer, twin = twins(torch, device, name, 4, **options)
    draw = Draw.seeded(0)
    for training in (True, True, False, True):
        layer.train(training)
        twin.train(training)
        check_one_pass(torch, device, layer, twin, draw.floats(shape, 0, 6))
        for key, tensor in layer.state_dict().items():
            assert_close(tensor, twin.state_dict()[key])


@pytest.mark.parametrize(
    "name", ["CrossEntropyLoss", "NLLLoss", "MSELoss", "BCELoss", "BCEWithLogitsLoss"]
)
def test_a_loss_equals_pytorchs(torch, device, name):
    draw = Draw.seeded(0)
    output = draw.floats((5, 3), 0, 1)
    target = draw.labels(5, 3) if name[0] in "CN" else draw.floats((5, 3), 0, 1)
    loss = getattr(nn, name)()(Tensor(output, device=device), Tensor(target, device=device))
    assert_close(loss, getattr(torch.nn, name)()(torch.tensor(output), torch.tensor(target)))


def test_the_cross_entropy_layer_smooths_labels():
    loss = nn.CrossEntropyLoss(label_smoothing=0.2)
    assert_close(loss([[np.log(3), 0]], [0]), -0.9 * np.log(0.75) - 0.1 * np.log(0.25))
    assert repr(loss) == "CrossEntropyLoss(label_smoothing=0.2)"


def test_softmax_takes_a_beta():
    assert_close(nn.Softmax(beta=2)(Tensor([[0, np.log(3) / 2]])), [[0.25, 0.75]])


def test_sequential_gives_what_its_layers_give_one_by_one(device):
    model = nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, 1, 1), nn.MaxPool2d(2)).to_device(device)
    pixels = Draw.seeded(0).floats(IMAGES, -3, 1).round()  # ties, and windows with nothing above 0
    x, twin = (Tensor(pixels, device=device, requires_grad=True) for _ in range(2))
    y, by_hand = model(x), model[2](model[1](model[0](twin)))
    (y + by_hand).sum().backward()
    np.testing.assert_array_equal(read(y), read(by_hand))
    np.testing.assert_array_equal(read(x.grad), read(twin.grad))
    assert [type(layer) for layer in model[:2]] == [nn.ReLU, nn.MaxPool2d]


def test_a_state_dict_is_a_snapshot_that_loads_whole_or_not_at_all(device):
    layer = nn.Linear(2, 2).to_device(device)
    state, before = layer.state_dict(), read(layer.weight)
    nn.init.zeros_(layer.weight)
    with pytest.raises(minnn.ShapeError, match=r"bias has shape \(2,\)"):
        layer.load_state_dict(state | {"bias": [1, 2, 3]})
    with pytest.raises(ValueError, match=r"lack \['bias'\] and have \['extra'\]"):
        layer.load_state_dict({"weight": state["weight"], "extra": 1})
    assert not read(layer.weight).any()
    layer.load_state_dict(state)
    np.testing.assert_array_equal(read(layer.weight), before)


def test_a_tensor_attribute_is_moved_and_saved_but_not_trained(device):
    class Shifted(nn.Layer):
        def __init__(self):
            self.offset, self.inner = minnn.ones(2), nn.Linear(2, 2)

    layer = Shifted().to_device(device)
    assert layer.offset.device == device
    assert list(layer.state_dict()) == ["offset", "inner.weight", "inner.bias"]
    assert [name for name, _ in layer.named_parameters()] == ["inner.weight", "inner.bias"]
