import numpy as np
import pytest
from hints import require

import minnn


@pytest.fixture
def data(digits):
    (x, y), (x_new, y_new) = digits
    return x[:4000], y[:4000], x_new, y_new


def expect_learning(run, x, y, x_new, y_new, hint):
    __tracebackhide__ = True
    accuracy = (run(x, y, x_new).argmax(axis=1) == y_new).mean().item()
    require(accuracy >= 0.85, f"{accuracy:.1%} is under 85%.\nHint: {hint}")


def test_run_1(answer, data):
    x, y, x_new, y_new = data
    x, x_new = ((images * 255).astype("uint8") for images in (x, x_new))
    hint = "What is the very first loss? Guessing among ten classes costs 2.3."
    expect_learning(answer.run_1, x, y, x_new, y_new, hint)


def test_run_2(answer, data):
    hint = "Draw a batch with its labels, using minnn.plot.images."
    expect_learning(answer.run_2, *data, hint)


def test_run_3(answer, data):
    x, y, x_new, y_new = data
    order = np.argsort(y.numpy(), kind="stable")
    hint = "Which digits does it predict? Print the labels of a few batches."
    expect_learning(answer.run_3, x[order], y[order], x_new, y_new, hint)


def test_run_4(answer, data):
    expect_learning(answer.run_4, *data, "Print optimizer.rate after each batch.")


def test_run_5(answer):
    hint = "Look at the shape of the borders, using minnn.plot.decision_boundary."
    expect_learning(answer.run_5, *minnn.data.spirals(), *minnn.data.spirals(), hint)
