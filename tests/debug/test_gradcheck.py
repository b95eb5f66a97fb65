"""gradcheck must pass what is right, fail what is wrong, and leave no trace."""

import numpy as np
import pytest
from op_table import read

import minnn
from minnn import Tensor, nn


def with_slope(derivative):
    return minnn.elementwise(np.sin, derivative)


@pytest.mark.parametrize(
    "wrong",
    [
        with_slope(lambda x, y: np.cos(x) * 1.001),
        with_slope(lambda x, y: -np.cos(x)),
        with_slope(lambda x, y: np.nan),
        with_slope(lambda x, y: np.inf),
        lambda x: x * x.detach(),
        lambda x: x.detach(),
        lambda x: minnn.softmax(x.detach()) + 0 * x,
    ],
)
def test_a_wrong_gradient_fails(wrong):
    with pytest.raises(AssertionError, match="gradient of input 0 is wrong"):
        minnn.gradcheck(wrong, Tensor([0.3, 1.0, -2.0]))


def test_a_backward_that_swaps_two_elements_fails():
    class Reverse(minnn.Function):
        def forward(self, x):
            return x[::-1]

        def backward(self, grad):
            return grad

    with pytest.raises(AssertionError):
        minnn.gradcheck(Reverse.apply, Tensor([1.0, 2.0]))


def test_the_message_names_the_input_the_element_and_both_values():
    def fn(a, b):
        return (a + b * Tensor([0, 1, 0]) * b.detach()).sum()

    with pytest.raises(AssertionError, match=r"input 1 .* element \(1,\)") as caught:
        minnn.gradcheck(fn, minnn.ones(3), Tensor([1.0, 3.0, 1.0]))
    assert "backward gives 3 where finite differences give 6" in str(caught.value)


def test_a_layers_parameters_are_checked_by_name():
    class Forgetful(nn.Layer):
        def __init__(self):
            self.scale = nn.Parameter([2])

        def forward(self, x):
            return x * self.scale.detach()

    with pytest.raises(AssertionError, match="gradient of 0.scale is wrong"):
        minnn.gradcheck(nn.Sequential(Forgetful()), minnn.ones(2))


def test_only_tensors_that_require_a_gradient_are_checked_if_any_does():
    x, constant = minnn.ones(2, requires_grad=True), minnn.ones(2)
    assert minnn.gradcheck(lambda a, b, n: a * b.detach() * n, x, constant, Tensor([1, 2]))


def test_it_works_under_no_grad_and_on_a_computed_tensor():
    computed = minnn.normal(3, requires_grad=True) * 2
    with minnn.no_grad():
        assert minnn.gradcheck(minnn.tanh, computed)


def test_a_function_that_changes_its_input_in_place_is_checked_like_the_plain_form():
    def fn(x):
        x *= x
        return x

    x = Tensor([1.0, 2.0])
    assert minnn.gradcheck(fn, x)
    assert read(x).tolist() == [1, 2]


@pytest.mark.parametrize("fails", [False, True])
def test_the_tensors_the_model_and_the_random_stream_are_left_as_they_were(fails):
    class Last(nn.Layer):
        def forward(self, x):
            return x.detach() if fails else x

    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(), Last())
    x = minnn.normal((4, 2))
    before = {name: read(tensor) for name, tensor in model.state_dict().items()}
    minnn.manual_seed(1)
    if fails:
        with pytest.raises(AssertionError):
            minnn.gradcheck(model, x)
    else:
        assert minnn.gradcheck(model, x)
    for name, tensor in model.state_dict().items():
        np.testing.assert_array_equal(read(tensor), before[name], strict=True)
    assert (x.dtype, x.requires_grad, model[0].weight.grad) == ("float32", False, None)
    output = model[:3](x)
    minnn.manual_seed(1)
    np.testing.assert_array_equal(read(output), read(model[:3](x)))
    output.sum().backward()
    assert model[0].weight.grad.dtype == "float32"


def test_it_says_what_it_needs():
    with pytest.raises(ValueError, match="at least one float tensor"):
        minnn.gradcheck(minnn.relu, Tensor([1]))
    with pytest.raises(TypeError, match="must return a Tensor"):
        minnn.gradcheck(Tensor.item, Tensor([1.0]))
    with pytest.raises(TypeError, match="float32.*float64"):
        minnn.gradcheck(lambda x: x.astype("float32") * 2, Tensor([1.0]))
