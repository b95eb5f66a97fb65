"""Ops of a user's own: ``elementwise`` and ``Function``."""

import math

import numpy as np
import pytest
from op_table import assert_close, read

import minnn
from minnn import ShapeError, Tensor
from minnn.backends.runtime.trace import TEMPLATES

POINTS = np.float32([-3, -0.5, 0, 0.25, 1, 2.5])


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def reusing_a_temporary(x):
    y = x * 2
    y += 1
    y *= y
    return y - x


FORMULAS = {
    "gelu": gelu,
    "temporary": reusing_a_temporary,
    "leaky": lambda x: np.where(x > 0, x, 0.01 * x) + 0.1 * ((x < 0) & ~(x < -1)),
    "clip": lambda x: (
        np.clip(x, a_min=-1, a_max=1) + x.clip(0) + x.clip(max=0.5) + np.clip(0.1, x, None)
    ),
    "powers": lambda x: 2**x + abs(x) ** 0.5 + (x + 4) ** -2 + (-2) ** np.sign(x) + np.ones_like(x),
    "step": lambda x: x > 0,
    "ufunc": np.cos,
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_a_formula_gives_what_numpy_gives_in_the_inputs_type(device, formula):
    result = minnn.elementwise(formula, lambda x, y: 1)(Tensor(POINTS, device=device))
    assert result.dtype == "float32"
    assert_close(result, formula(POINTS))


def test_every_function_that_can_be_traced_gives_what_numpy_gives(kernel_device):
    """One kernel holds them all, and its input says which to apply to which values."""
    special = np.float32([-2, -0.5, 0, 0.5, 2, np.inf, -np.inf, np.nan])
    pairs = [(a, b) for a in special for b in special]
    names = [name for name in TEMPLATES if "f" in "".join(getattr(np, name).types)]

    def choose(position, options):
        chosen = 0
        for number, option in enumerate(options):
            chosen = np.where(position == number, option, chosen)
        return chosen

    def digit(x, base, count):
        """Takes the leading digit off, without the floor division that formulas lack."""
        leading = sum((x >= base * n).astype("float32") for n in range(1, count))
        return leading, x - leading * base

    def formula(x):
        function, x = digit(x, len(pairs), len(names))
        operands = [choose(each, special) for each in digit(x, len(special), len(special))]
        ufuncs = [getattr(np, name) for name in names]
        return choose(function, [ufunc(*operands[: ufunc.nin]) for ufunc in ufuncs])

    op = minnn.elementwise(formula, lambda x, y: 1)
    cases = minnn.arange(len(names) * len(pairs), dtype="float32")
    got, wanted = (
        read(op(cases.to_device(device))).reshape(len(names), -1)
        for device in (kernel_device, "cpu")
    )
    for name, row, reference in zip(names, got, wanted, strict=True):
        np.testing.assert_allclose(row, reference, rtol=1e-5, err_msg=name)


def test_the_derivative_sees_the_input_and_the_output(device):
    x = Tensor(POINTS, device=device, requires_grad=True)
    op = minnn.elementwise(lambda x: x + 1, lambda x, y: 10 * x + y)
    (op(x) * 2).sum().backward()
    assert_close(x.grad, 2 * (11 * POINTS + 1))


def test_a_new_op_takes_integers_numbers_and_out_as_the_others_do():
    half, out = minnn.elementwise(lambda x: x / 2, lambda x, y: 0.5), minnn.zeros(2)
    assert half([1, 3], out=out) is out
    assert read(out).tolist() == [0.5, 1.5]
    x = Tensor(3, requires_grad=True)
    half(x).backward()
    assert (half(3).item(), x.grad.item()) == (1.5, 0.5)


def test_a_formula_sees_the_present_value_of_a_variable(device):
    slope, x = 2, minnn.ones(1, device=device)
    op = minnn.elementwise(lambda x: slope * x, lambda x, y: slope)
    assert op(x).item() == 2
    slope = 3
    assert op(x).item() == 3


def doubling_in_place(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        (lambda x: x if x > 0 else 0, "np.where"),
        (lambda x: max(x, 0), "np.maximum"),
        (lambda x: math.exp(x), "np.exp, not math.exp"),
        (lambda x: x - x.mean(), "minnn.Function"),
        (lambda x: x / np.sum(x), "minnn.Function"),
        (lambda x: x[x > 0], "np.where"),
        (lambda x: x * np.arange(3), "single numbers"),
        (lambda x: x * Tensor(2.0), "single numbers"),
        (lambda x: minnn.exp(x), "NumPy's functions"),
        (lambda x: None, "return"),
        (lambda x, y: x, r"a formula takes \(x\)"),
        (doubling_in_place, r"x = x \* 2"),
    ],
)
def test_a_formula_that_cannot_be_traced_is_told_what_to_write(formula, advice):
    with pytest.raises(TypeError, match=f"cannot be traced.*{advice}"):
        minnn.elementwise(formula, lambda x, y: 1)


def test_a_formula_that_ignores_its_input_is_refused():
    with pytest.raises(TypeError, match="does not use x"):
        minnn.elementwise(lambda x: 3, lambda x, y: 0)


def test_a_derivative_of_one_argument_is_told_to_take_two():
    for derivative in (np.cos, lambda x: np.cos(x)):
        with pytest.raises(TypeError, match="x, y"):
            minnn.elementwise(np.sin, derivative)


class ScaledProduct(minnn.Function):
    def forward(self, a, scale, b):
        self.a, self.scale, self.b = a, scale, b
        return a * b * scale

    def backward(self, grad):
        return grad * self.b * self.scale, None, grad * self.a * self.scale


class PyTorchStyle(minnn.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * x * 2


def test_a_function_takes_several_inputs_and_its_gradients_are_summed_to_their_shapes(device):
    a = Tensor([[1], [2]], device=device, requires_grad=True)
    b = Tensor([10, 20, 30], device=device, requires_grad=True)
    ScaledProduct.apply(a, 2, b).sum().backward()
    assert (read(a.grad).tolist(), read(b.grad).tolist()) == ([[120], [120]], [6, 6, 6])


def test_each_call_of_a_function_keeps_its_own_values(device):
    x, square = Tensor([3], device=device, requires_grad=True), PyTorchStyle()
    y = square(square(x))
    with minnn.no_grad():
        x.fill(0)
    y.backward()
    assert x.grad.item() == 4 * 27


def test_the_backward_of_a_function_replaces_the_true_one(device):
    class StraightThrough(minnn.Function):
        def forward(self, x):
            x *= 100  # its own copy
            return minnn.sign(x)

        def backward(self, grad):
            return grad

    x = Tensor([-2, 3], device=device, requires_grad=True)
    y = StraightThrough.apply(x)
    y.sum().backward()
    assert [read(t).tolist() for t in (x, y, x.grad)] == [[-2, 3], [-1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("returned", "error", "message"),
    [
        (lambda grad: (grad, grad), TypeError, "each of the 1 inputs, not 2"),
        (lambda grad: grad.numpy(), TypeError, "must return Tensors"),
        (lambda grad: grad.sum(), ShapeError, r"shape \(2,\) got a gradient of \(\)"),
    ],
)
def test_a_wrong_backward_is_named(returned, error, message):
    class Wrong(minnn.Function):
        def forward(self, x):
            return x

        def backward(self, grad):
            return returned(grad)

    with pytest.raises(error, match=f"Wrong.backward.*{message}"):
        Wrong.apply(minnn.ones(2, requires_grad=True)).sum().backward()
