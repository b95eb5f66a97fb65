from hints import expect, require, without

from minnn import Tensor, nn

own_work = without("clip_grad_norm_")


def with_gradient(grad):
    parameter = nn.Parameter(Tensor(grad) * 0)
    parameter.grad = Tensor(grad)
    return parameter


def test_all_gradients_shrink_by_one_factor(answer):
    first, second = with_gradient([3.0, -4]), with_gradient([[12.0]])
    length = answer.clip_gradients([first, second], 1.3)
    expect(length, 13, "Lengths do not add up, but their squares do.")
    hint = "To keep the direction, every gradient needs the same factor."
    expect(first.grad, [0.3, -0.4], hint)
    expect(second.grad, [[1.2]], hint)


def test_short_gradients_are_left_alone(answer):
    for grad in ([3.0, -4], [0.0, 0]):
        parameter = with_gradient(grad)
        answer.clip_gradients([parameter], 10)
        expect(parameter.grad, grad, "The limit is a ceiling, not a target.")


def test_a_parameter_without_a_gradient_is_skipped(answer):
    unused, used = nn.Parameter([7.0]), with_gradient([2.0])
    answer.clip_gradients([unused, used], 1)
    require(unused.grad is None, "A gradient of None should stay None.")
    expect(used.grad, [1], "Skip that one, and go on to the rest.")
