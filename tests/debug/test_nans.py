import numpy as np
import pytest

import minnn
from minnn import Tensor, nn, optim


def message_of(action):
    with pytest.raises(FloatingPointError) as caught, minnn.detect_nan():
        action()
    return str(caught.value)


def test_names_the_first_forward_op_and_the_users_line(device):
    def action():
        logarithms = minnn.log(Tensor([1.0, -1.0], device=device))
        return logarithms * 2

    message = message_of(action)
    assert message.startswith("log (forward) gave NaN in 1 of 2 values (shape (2,), first at [1])")
    assert "test_nans.py" in message
    assert "logarithms = minnn.log(" in message


def test_a_backward_fault_names_both_lines(device):
    def action():
        roots = minnn.sqrt(Tensor([0.0, 4.0], device=device, requires_grad=True))
        roots.backward(roots + 1)

    first, line, origin, _ = message_of(action).splitlines()
    assert first.startswith("sqrt (backward) gave infinity")
    assert line.endswith("roots.backward(roots + 1)")
    assert "roots = minnn.sqrt(" in origin


def test_a_graph_from_before_the_block_is_checked_too():
    root = minnn.sqrt(Tensor(0.0, requires_grad=True))
    assert "outside `with" in message_of(root.backward)


def test_a_graph_from_inside_the_block_is_not_checked_after_it():
    x = Tensor(0.0, requires_grad=True)
    with minnn.detect_nan():
        root = minnn.sqrt(x)
    root.backward()
    assert x.grad.item() == np.inf


def test_an_overflowing_update_is_named_and_not_applied(device):
    w = Tensor([1.0], device=device, requires_grad=True)
    w.grad = Tensor([1e30], device=device)
    assert message_of(optim.SGD([w], lr=1e30).step).startswith("SGD (update) gave infinity")
    assert w.item() == 1


def test_nan_in_the_data_is_not_blamed_on_the_op():
    assert "An input already held NaN" in message_of(lambda: nn.Linear(2, 1)([[np.nan, 1.0]]))


def test_a_function_of_the_users_is_named():
    class Bad(minnn.Function):
        def forward(self, x, label):
            return x + 1

        def backward(self, grad):
            return Tensor(np.nan), None

    message = message_of(lambda: Bad.apply(Tensor(1.0, requires_grad=True), "text").backward())
    assert message.startswith("Bad (backward) gave NaN")


def train(lr):
    minnn.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 4), nn.Dropout(0.1), nn.Linear(4, 1))
    x, y = minnn.normal((8, 2)), minnn.normal((8, 1))
    settings = {"loss": minnn.mse_loss, "epochs": 5, "batch_size": 4, "progress": False}
    return minnn.fit(model, x, y, optimizer=optim.SGD(model.parameters(), lr), **settings).loss


def test_it_sees_inside_fit_and_changes_no_healthy_run():
    assert "return minnn.fit(" in message_of(lambda: train(1e6))
    with minnn.detect_nan():
        watched = train(0.1)
    assert watched == train(0.1)
