from hints import expect, without

from minnn import Tensor

own_work = without("smooth_l1_loss")


def test_small_errors_are_squared(answer):
    loss = answer.huber_loss(Tensor([[1.5, 1.0]]), Tensor([[1.0, 2.0]]))
    expect(loss, 0.3125, "Halve each square, then take the mean of all elements.")


def test_large_errors_cost_in_proportion(answer):
    loss = answer.huber_loss(Tensor([10.0, -4, 1]), Tensor([0.0, 0, 0]), delta=3)
    hint = "At an error of delta, the line has the parabola's height and its slope. On both sides."
    expect(loss, 33.5 / 3, hint)


def test_an_outlier_pulls_no_harder_than_delta(answer):
    outputs = Tensor([1000.0, -1000, 1, 0], requires_grad=True)
    answer.huber_loss(outputs, Tensor([0.0] * 4), delta=2).backward()
    hint = "Choose between the two pieces for each element, with minnn.where."
    expect(outputs.grad, [0.5, -0.5, 0.25, 0], hint)
