"""The graph and the walk back through it."""

import random
import threading

import numpy as np
import pytest
from op_table import read

import minnn
from minnn import ShapeError, Tensor


@pytest.fixture
def x(device):
    return Tensor([1, 2], device=device, requires_grad=True)


def values(tensor):
    return read(tensor).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_a_tangled_graph_has_the_slopes_of_its_function(seed):
    def tangle(*nodes):
        nodes, choose = list(nodes), random.Random(seed).choice
        for _ in range(25):
            combine = choose([minnn.add, minnn.subtract, minnn.hadamard, lambda a, b: a.sum() * b])
            nodes.append(minnn.tanh(combine(choose(nodes), choose(nodes))))
        return sum(nodes[-8:])

    assert minnn.gradcheck(tangle, minnn.normal((2, 1)), minnn.normal(3), minnn.normal(()))


def test_each_node_is_visited_once_however_many_paths_lead_to_it():
    y = x = Tensor(1, requires_grad=True)
    for _ in range(100):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**100


def test_gradients_add_up_until_they_are_cleared(x):
    (x * 2).sum().backward()
    first = x.grad
    (x * 3).sum().backward()
    assert (values(x.grad), values(first)) == ([5, 5], [2, 2])
    x.grad = None
    x.sum().backward()
    assert values(x.grad) == [1, 1]


def test_several_elements_need_a_gradient_of_their_shape(device, x):
    y = x * x
    with pytest.raises(ShapeError, match="needs a single number"):
        y.backward()
    with pytest.raises(ShapeError, match=r"shape \(3,\) does not fit"):
        y.backward(minnn.ones(3, device=device))
    y.backward(Tensor([10, 100], device=device))
    assert values(x.grad) == [20, 400]


def test_only_leaves_keep_gradients_unless_asked(x):
    kept, dropped = x * 2, x * 3
    kept.retain_grad()
    (kept * dropped).sum().backward()
    assert values(kept.grad) == [3, 6]
    with pytest.warns(UserWarning, match="retain_grad"):
        assert dropped.grad is None


def test_detach_cuts_the_graph_and_clone_does_not(x):
    (x.detach() * x.clone()).sum().backward()
    assert values(x.grad) == [1, 2]


def test_a_frozen_leaf_gets_nothing_even_from_an_earlier_graph(x):
    loss = x.sum()
    x.requires_grad = False
    loss.backward()
    assert x.grad is None
    assert not (x * 2).requires_grad


def test_a_graph_that_shares_a_freed_part_raises_and_adds_nothing(x):
    shared = x * 2
    shared.sum().backward()
    with pytest.raises(RuntimeError, match="freed"):
        (shared + x).sum().backward()
    assert values(x.grad) == [2, 2]


def test_backward_without_a_graph_says_why(x):
    with minnn.no_grad():
        loss = x.sum()
    with pytest.raises(RuntimeError, match="requires_grad=True.*no_grad"):
        loss.backward()


def test_no_grad_nests_decorates_and_ends_with_an_exception(x):
    @minnn.no_grad()
    def fail():
        with minnn.no_grad():
            pass
        raise KeyError((x * 2).requires_grad)

    for _ in range(2):
        with pytest.raises(KeyError, match="False"):
            fail()
        assert (x * 2).requires_grad


def test_no_grad_in_one_thread_leaves_the_others_recording():
    x, entered, done = Tensor(1, requires_grad=True), threading.Event(), threading.Event()

    def measure():
        with minnn.no_grad():
            entered.set()
            done.wait()

    threading.Thread(target=measure).start()
    entered.wait()
    recorded = (x * 2).requires_grad
    done.set()
    assert recorded


@pytest.mark.parametrize(
    "flat",
    [minnn.relu, lambda x: minnn.where(x > 0, x, 0), lambda x: minnn.maximum(x, 0)],
    ids=["relu", "where", "maximum"],
)
def test_an_infinite_gradient_stops_where_the_function_is_flat(device, flat):
    x = Tensor([-1, 4], device=device, requires_grad=True)
    minnn.sqrt(flat(x)).sum().backward()
    assert values(x.grad) == [0, 0.25]


@pytest.mark.parametrize(
    ("op", "slope"),
    [
        (minnn.relu, 0),
        (minnn.abs, 0),
        (minnn.norm, 0),
        (lambda x: minnn.maximum(x, 0), 0.5),
        (lambda x: minnn.minimum(x, x), 1),
    ],
)
def test_slopes_at_a_kink_are_pytorchs(device, op, slope):
    x = minnn.zeros(2, device=device, requires_grad=True)
    op(x).sum().backward()
    assert values(x.grad) == [slope] * 2


def test_nan_is_the_maximum_and_the_minimum(device):
    x = Tensor([1, np.nan, 3, np.nan], device=device)
    assert np.isnan([x.max().item(), x.min().item()]).all()
    assert x.argmax().item() == 1
    assert np.isnan(minnn.max_pool2d(x.reshape(1, 1, 2, 2), 2).item())


def test_a_score_of_minus_infinity_is_a_class_that_cannot_occur(device):
    scores = Tensor([[0, -np.inf, 0]], device=device, requires_grad=True)
    label = Tensor([0], device=device)
    assert values(minnn.softmax(scores)) == [[0.5, 0, 0.5]]
    loss = minnn.cross_entropy(scores, label) + minnn.nll_loss(minnn.log_softmax(scores), label)
    loss.backward()
    assert loss.item() == pytest.approx(2 * np.log(2))
    assert values(scores.grad) == [pytest.approx([-1, 0, 1])]
