from hints import expect, expect_gradients, without

import minnn
from minnn import Tensor

own_work = without("softplus")


def op(answer):
    return minnn.elementwise(answer.softplus, answer.derivative)


def test_values_and_slopes(answer):
    x = Tensor([-2.0, 0, 3])
    expect(op(answer)(x), [0.126928, 0.693147, 3.048587], "The logarithm is the natural one.")
    expect_gradients(op(answer), x, hint="Use the chain rule, and check x = 0 by hand.")


def test_large_values(answer):
    hint = "exp overflows. Rewrite the formula so that exp never gets a positive number."
    expect(op(answer)(Tensor([-1000.0, 100, 1000])), [0, 100, 1000], hint)


def test_large_slopes_on_a_device(answer):
    x = Tensor([-1000.0, 0, 1000], device="sim", requires_grad=True)
    op(answer)(x).sum().backward()
    expect(x.grad, [0, 0.5, 1], "inf / inf is NaN. Can you write the slope with only one exp?")
