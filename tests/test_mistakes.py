"""Mistakes that new users make. Each message must lead to the fix."""

import operator
import re
import warnings

import numpy as np
import pytest

import minnn
from minnn import ShapeError, Tensor, nn, optim


@pytest.fixture
def x(device):
    return Tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], device=device)


@pytest.fixture
def y(device):
    return Tensor([0, 1], device=device)


@pytest.fixture
def model(device):
    return nn.Linear(3, 2).to_device(device)


def fit(model, x, y, lr=0.1, loss=minnn.cross_entropy):
    optimizer = optim.SGD(model.parameters(), lr)
    settings = {"epochs": 3, "batch_size": 2, "progress": False}
    return minnn.fit(model, x, y, loss=loss, optimizer=optimizer, **settings)


@pytest.mark.parametrize(
    "loss", [minnn.mse_loss, minnn.binary_cross_entropy, minnn.binary_cross_entropy_with_logits]
)
def test_a_column_of_predictions_against_a_vector_of_targets(loss, device):
    with pytest.raises(ShapeError, match=r"\(4, 1\).*\(4,\).*target.reshape\(4, 1\)"):
        loss(Tensor([[0.5]] * 4, device=device), Tensor([1.0] * 4, device=device))


@pytest.mark.parametrize(
    ("loss", "fix"), [(nn.CrossEntropyLoss(), "remove the Softmax"), (minnn.nll_loss, "LogSoftmax")]
)
def test_softmax_before_the_loss_warns(loss, fix, model, x, y):
    with pytest.warns(UserWarning, match=f"the loss will stall: .*{fix}"):
        loss(nn.Softmax()(model(x)), y)


def test_sigmoid_before_the_loss_with_logits_warns_at_the_users_line():
    with pytest.warns(UserWarning, match="remove the Sigmoid") as caught:
        minnn.binary_cross_entropy_with_logits(minnn.sigmoid(nn.Parameter([1.0])), [1.0])
    assert caught[0].filename == __file__


def test_no_zero_grad_between_steps_but_adding_up_before_one_is_fine(model, x, y):
    optimizer = optim.SGD(model.parameters(), 0.1)
    minnn.cross_entropy(model(x), y).backward()
    minnn.cross_entropy(model(x), y).backward()
    optimizer.step()
    minnn.cross_entropy(model(x), y).backward()
    with pytest.raises(RuntimeError, match=r"optimizer.zero_grad\(\)"):
        optimizer.step()


def test_an_optimizer_with_nothing_to_do(model):
    with pytest.raises(RuntimeError, match=r"loss.backward\(\)"):
        optim.SGD(model.parameters(), 0.1).step()
    with pytest.raises(ValueError, match="no parameters"):
        optim.SGD(nn.ReLU().parameters(), 0.1)
    with pytest.raises(ValueError, match="result of arithmetic"):
        optim.SGD([model.weight + model.weight], 0.1)


def test_dropout_is_off_while_measuring_and_on_again_afterwards(x, device):
    model = nn.Sequential(nn.Dropout(1.0))
    assert minnn.predict(model, x).to_host().numpy().tolist() == [[1, 2, 3], [4, 5, 6]]
    assert minnn.evaluate(model, x, Tensor([2, 2], device=device)).accuracy == 1
    assert model[0].training


@pytest.mark.parametrize("loss", [minnn.cross_entropy, minnn.nll_loss])
@pytest.mark.parametrize("label", [10, -1])
def test_a_label_out_of_range(loss, label, device):
    scores, labels = Tensor(np.ones((2, 10)), device=device), Tensor([0, label], device=device)
    with pytest.raises(ValueError, match="with 10 classes, labels run from 0 to 9"):
        loss(scores, labels).item()


def test_integer_pixels_or_unflattened_images_into_linear(model, device):
    with pytest.raises(TypeError, match=r"astype\('float32'\)"):
        model(Tensor([[0, 128, 255]], "uint8", device))
    with pytest.raises(ShapeError, match=r"nn.Flatten\(\)"):
        model(Tensor(np.ones((2, 1, 3, 1)), device=device))


def test_layers_in_a_list_or_dict_without_super_init(x, y, device, tmp_path):
    class Loose(nn.Layer):
        def __init__(self):
            self.first, self.rest = [nn.Linear(3, 3)], {"last": nn.Linear(3, 2)}

        def forward(self, x):
            return self.rest["last"](self.first[0](x))

    model, twin = Loose().to_device(device), Loose()
    before = [p.to_host().numpy() for p in model.parameters()]
    fit(model, x, y)
    minnn.save(tmp_path / "model.safetensors", model)
    minnn.load(tmp_path / "model.safetensors", twin)
    assert [p.device for p in model.parameters()] == [device] * 4
    for old, new, loaded in zip(before, model.parameters(), twin.parameters(), strict=True):
        assert (loaded.numpy() != old).any()
        assert (loaded.numpy() == new.to_host().numpy()).all()


def test_the_loss_turns_nan_in_fit(model, y, device):
    with pytest.raises(FloatingPointError, match="epoch 1.*learning rate.*detect_nan"):
        fit(model, Tensor(np.full((2, 3), 1e20), device=device), y, lr=1e20)


def test_if_on_many_elements(x):
    with pytest.raises(ShapeError, match="neither true nor false"):
        bool(x)


class NoReturn(nn.Layer):
    def forward(self, x):
        minnn.relu(x)


HABITS = [
    ("x.max(axis=1).indices", "argmax"),
    ("x.unsqueeze_(0)", "without the _"),
    ("round(x[0, 0], 2)", "x.item()"),
    ("minnn.min(x, 0.5)", "minnn.minimum(a, b)"),
    ("minnn.normal(2, 3)", "normal((2, 3)); otherwise normal(2, mean=3)"),
    ("minnn.uniform(5, 1)", "uniform((5, 1))"),
    ("minnn.bernoulli(5, 1)", "bernoulli((5, 1))"),
    ("np.exp(x)", "minnn.exp(x)"),
    ("np.mean(model.weight)", "x.mean()"),
    ("np.sum(model.weight)", "x.to_host().numpy()"),
    ("a = np.ones(3); a += x[0]", "a = a + x"),
    ("nn.ReLU(x)", "ReLU(...)(x)"),
    ("nn.Softmax(x)", "Softmax(...)(x)"),
    ("nn.Dropout(x)", "Dropout(...)(x)"),
    ("nn.MSELoss(x, x)", "make the layer first"),
    ("nn.Linear(3, 2, 'relu')", "after it as a layer"),
    ("nn.Conv2d(1, 2, 4, padding='same')", "an odd kernel"),
    ("nn.LSTM(3, 4)", "write the cell with nn.Linear"),
    ("nn.MultiheadAttention(8, 2)", "scaled_dot_product_attention"),
    ("Tensor(2, 3)", "minnn.empty(2, 3)"),
    ("nn.Sequential(NoReturn(), model)(x)", "NoReturn.forward returned None"),
    ("minnn.relu(NoReturn()(x))", "needs a return"),
    ("model.others = {nn.ReLU()}", "use a list"),
    ("model.fit(x, y)", "minnn.fit(model"),
    ("model.train(x, y)", "minnn.fit(model"),
    ("model.train(x)", "minnn.fit(model"),
    ("model.eval(x, y)", "minnn.evaluate(model"),
    ("model.summary(x)", "x[:1].shape"),
    ("minnn.cross_entropy(x, y, label_smoothing=10)", "from 0 to 1"),
    ("minnn.cross_entropy(y, x)", "the labels second"),
    ("minnn.cross_entropy(x.argmax(1), y)", "without argmax"),
    ("optim.SGD(model.parameters, 0.1)", "model.parameters()"),
    ("optim.SGD(model.parameters(), 0.1).learning_rate = 0.5", "optimizer.lr"),
]


@pytest.mark.parametrize(("written", "fix"), HABITS, ids=[written for written, _ in HABITS])
def test_a_habit_gets_its_fix(written, fix):
    names = {"x": minnn.ones(2, 3), "y": Tensor([0, 1]), "model": nn.Linear(3, 2)}
    with pytest.raises((AttributeError, TypeError, ValueError), match=re.escape(fix)):
        exec(written, globals(), names)


def test_rebinding_a_weight_warns_when_its_gradient_is_read():
    w = Tensor(1.0, requires_grad=True)
    with warnings.catch_warnings(action="error"):
        assert w.grad is None
    w = w - 0.1
    (w * w).backward()
    with pytest.warns(UserWarning, match=r"w -= lr \* w.grad"):
        assert w.grad is None


def test_advice_is_not_mistaken_for_a_feature():
    x = Tensor([1.0])
    assert not hasattr(x, "ravel")
    assert "ravel" not in dir(x)
    assert "reshape" in dir(x)
    assert x.size + 1 == 2


def test_a_layer_of_ones_own_may_use_an_advised_name():
    layer = nn.Layer()
    layer.children = [nn.Linear(1, 1)]
    assert [name for name, _ in layer.named_parameters()] == [
        "children.0.weight",
        "children.0.bias",
    ]


def test_unambiguous_random_calls_still_work():
    assert minnn.normal((2, 3), 5, 0).numpy().tolist() == [[5] * 3] * 2
    assert minnn.normal(2, mean=3, std=0).numpy().tolist() == [3, 3]
    assert minnn.uniform(4, -1, 1).shape == minnn.uniform(4, 1.0, 2.0).shape == (4,)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
@pytest.mark.parametrize("left", [np.float32(2), np.array([2.0, 2.0, 2.0], np.float32)])
def test_numpy_on_the_left_of_an_operator_still_gives_a_tensor(name, left):
    operation, values = getattr(operator, name), np.array([1.0, 2.0, 3.0], np.float32)
    result = operation(left, Tensor(values, requires_grad=True))
    assert result.numpy().tolist() == operation(left, values).tolist()
    assert result.requires_grad == (result.dtype != bool)


def test_a_numpy_scalar_on_the_left_of_a_comparison_is_a_number_on_any_device(x):
    assert (np.float32(5) < x).to_host().numpy().tolist() == [[False] * 3, [False, False, True]]


def test_remainders_and_a_momentum_of_none_get_advice():
    with pytest.raises(TypeError, match=r"x.detach\(\) % 2"):
        nn.Parameter([3.0]) % 2
    with pytest.raises(ValueError, match="momentum in"):
        nn.BatchNorm1d(2, momentum=None)
