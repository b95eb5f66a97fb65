from hints import expect, without

from minnn import Tensor, nn

own_work = without("rmsprop")


def step(optimizer, weights, grads):
    for weight, grad in zip(weights, grads, strict=True):
        weight.grad = None if grad is None else Tensor(grad)
    optimizer.step()


def test_the_first_step(answer):
    weight = nn.Parameter([1.0, 1, 1])
    step(answer.RMSProp([weight], lr=0.1, alpha=0.75, eps=1), [weight], [[2.0, -6, 0]])
    hint = "Change the weight in place, with -=, under no_grad(). eps goes outside the root."
    expect(weight, [0.9, 1.15, 1], hint)


def test_the_average_is_remembered(answer):
    weights = [nn.Parameter([0.0]), nn.Parameter([0.0])]
    optimizer = answer.RMSProp(weights, lr=1, alpha=0.75)
    step(optimizer, weights, [[4.0], [1.0]])
    step(optimizer, weights, [[2.0], [-1.0]])
    hint = "Each parameter has its own average, which must be stored for the next step."
    expect([weight.item() for weight in weights], [-3, -0.48814], hint)


def test_a_parameter_without_a_gradient_waits(answer):
    weights = [nn.Parameter([5.0]), nn.Parameter([5.0])]
    step(answer.RMSProp(weights, lr=1, alpha=0.75), weights, [None, [4.0]])
    expect([weight.item() for weight in weights], [5, 3], "Skip that one, and go on to the rest.")
