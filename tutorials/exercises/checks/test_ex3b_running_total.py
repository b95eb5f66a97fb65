from hints import expect, expect_gradients, without

import minnn
from minnn import Tensor

own_work = without("cumsum")


def test_forward(answer):
    result = answer.RunningTotal.apply(Tensor([[1.0, 2, 3], [10, -10, 5]]))
    expect(result, [[1, 3, 6], [10, 0, 5]], "Add along each row. Column t includes x[:, t].")


def test_backward(answer):
    hint = "The first input is part of every total, and the last input of only one."
    expect_gradients(answer.RunningTotal.apply, minnn.normal((2, 5)), hint=hint)
