"""A gradient is never dropped unasked, and neither is a write to a piece of a model."""

from collections import deque

import numpy as np
import pytest
from op_table import read

import minnn
from minnn import Tensor, nn, optim


def values(tensor):
    return read(tensor).tolist()


@pytest.fixture
def w(device):
    return Tensor([1, 2], device=device, requires_grad=True)


@pytest.mark.parametrize(
    "tripled",
    [
        "minnn.sum([w[0] * 3, w[1] * 3])",
        "Tensor([w[0] * 3, w[1] * 3], device=w.device).sum()",
        "Tensor(w * 3, device=w.device).sum()",
        "Tensor([[w[0]], (w[1],)], 'float64', w.device).sum() * 3",
        "minnn.mean(deque([w, w])) * 6",
        "(minnn.ones(2, device=w.device) * [w[0], w[1]]).sum() * 3",
        "minnn.concatenate([[w[0]], [w[1]]]).sum() * 3",
        "assigned([w[0], w[1]]).sum() * 3",
    ],
)
def test_gradients_flow_through_python_lists(w, tripled):
    def assigned(items):
        result = minnn.zeros(2, device=w.device)
        result[:] = items
        return result

    names = {"w": w, "minnn": minnn, "Tensor": Tensor, "deque": deque, "assigned": assigned}
    ((w * w).sum() + eval(tripled, names)).backward()
    assert values(w.grad) == [5, 7]


class Total(minnn.Function):
    def forward(self, first, others):
        return first + sum(others)


@pytest.mark.parametrize(
    ("dropping", "fix"),
    [
        ("np.clip(w, 0, 5)", "minnn's function"),
        ("np.stack([w, w])", "minnn's function"),
        ("np.where([True, False], w, 0)", "minnn's function"),
        ("np.concatenate((w, [1.0]))", "minnn's function"),
        ("np.dot(a=w, b=w)", "minnn's function"),
        ("np.linalg.norm(w)", "minnn's function"),
        ("np.split(w, 2)", "minnn's function"),
        ("np.copyto(np.zeros(2), w)", "minnn's function"),
        ("np.copyto(w.detach(), 0)", r"x\[...\] = values"),
        ("Tensor(w * 2, requires_grad=True)", r"x.detach\(\)"),
        ("Tensor([w[0], w[1]], requires_grad=True)", r"x.detach\(\)"),
        ("Total.apply(w, [w])", r"apply\(\*tensors\)"),
        ("minnn.softmax(w, beta=w[0])", "cannot be trained"),
        ("minnn.normal((2,), w[0], w[1])", "cannot be trained"),
        ("minnn.uniform((2,), w[0], w[1])", "cannot be trained"),
        ("minnn.arange(w[1])", "cannot be trained"),
        ("minnn.full(2, w[0])", "expected a number"),
        ("nn.Dropout(p=w[0] / 2)", "cannot be trained"),
    ],
)
def test_what_would_drop_a_gradient_raises(dropping, fix):
    w = Tensor([1, 2], requires_grad=True)
    with pytest.raises((TypeError, RuntimeError), match=fix):
        eval(dropping, globals() | {"w": w})


def test_numpy_and_matplotlib_may_still_look_at_a_trainable_tensor():
    from matplotlib.figure import Figure

    w = Tensor([1, 2], requires_grad=True)
    assert (np.asarray(w).tolist(), np.shape(w), np.argmax(w)) == ([1, 2], (2,), 1)
    assert np.allclose(w, [1, 2])
    assert np.clip(w.detach(), 0, 1).tolist() == [1, 1]
    with minnn.no_grad():
        assert np.mean(w) == 1.5
    ax = Figure().subplots()
    assert ax.plot(w, w * 2)[0].get_xydata().tolist() == [[1, 2], [2, 4]]
    assert [bar.get_height() for bar in ax.bar(w, w)] == [1, 2]
    for draw in (lambda: ax.hist(w), lambda: ax.scatter(w, w), lambda: ax.imshow(w[None])):
        assert draw() is not None


def test_max_and_min_over_a_dim_give_values_and_positions(device):
    x = Tensor([[1, 9], [7, 2], [3, 3]], device=device, requires_grad=True)
    for largest, positions in (x.max(1), x.max(dim=-1), minnn.max(x, 1)):
        assert (values(largest), values(positions)) == ([9, 7, 3], [1, 0, 0])
    smallest = x.min(0, keepdim=True)
    assert (values(smallest.values), values(smallest[1])) == ([[1, 2]], [[0, 1]])
    smallest.values.sum().backward()
    assert values(x.grad) == [[1, 0], [0, 1], [0, 0]]
    assert values(x.max(axis=1)) == values(minnn.max(x, axis=1)) == [9, 7, 3]


@pytest.mark.parametrize(
    "use", ["p + 1", "2 * p", "x[:, 0] - p", "p == 1", "p.sum()", "minnn.exp(p)", "Tensor(p)"]
)
def test_the_pair_is_no_tensor(use):
    x = Tensor([[1.0, 9], [7, 2]])
    with pytest.raises((TypeError, AttributeError), match="axis="):
        eval(use, globals() | {"x": x, "p": x.max(1)})


def test_a_piece_of_a_weight_changes_only_under_no_grad(w):
    piece = w[:1]
    with pytest.raises(RuntimeError, match="no_grad"):
        piece += 1
    assert (values(w), values(piece)) == ([1, 2], [1])


@pytest.mark.parametrize("change", ["step", "backward"])
def test_a_piece_of_something_that_has_changed_since_cannot_be_written(w, change):
    w.sum().backward()
    piece = w.detach() if change == "step" else w.grad.reshape(-1)
    optim.SGD([w], 1).step() if change == "step" else w.sum().backward()
    before = values(w), values(w.grad)
    with pytest.raises(RuntimeError, match="changed since"):
        piece *= 0
    assert (values(w), values(w.grad)) == before


@pytest.mark.parametrize("key", [[0, 2], np.array([True, False, True])], ids=["list", "mask"])
@pytest.mark.parametrize("trainable", [False, True])
def test_picking_by_positions_gives_a_copy(device, key, trainable):
    x = minnn.zeros(3, 2, device=device, requires_grad=trainable)
    picked = x[key]
    picked[0, 0] = 1
    assert (values(picked), x.sum().item()) == ([[1, 0], [0, 0]], 0)


@pytest.mark.parametrize("piece", ["w", "w.T", "w[:1]", "w.detach().reshape(-1)"])
def test_a_parameter_made_from_another_shows_how_to_tie_them(device, piece):
    w = nn.Linear(2, 3).to_device(device).weight
    with pytest.raises(TypeError, match="b.weight = a.weight.*clone"):
        nn.Parameter(eval(piece, {"w": w}))
    assert values(nn.Parameter(eval(piece, {"w": w}).clone())) == values(eval(piece, {"w": w}))


@pytest.mark.parametrize(
    "write", ["t += 100", "t *= 2", "t -= 201", "t[0] = t[0] + 100", "minnn.add(t, t, out=t)"]
)
def test_a_small_integer_never_wraps_round(device, write):
    t = Tensor([200], "uint8", device)
    with pytest.raises(OverflowError, match="do not fit in uint8"):
        exec(write, {"t": t, "minnn": minnn})
    t += 55
    assert (values(t), t.dtype) == ([255], "uint8")


def test_adam_keeps_a_tiny_state(device):
    w = Tensor([0], "float64", device, requires_grad=True)
    optimizer = optim.Adam([w], lr=0.1, eps=1e-40)
    for _ in range(300):
        optimizer.zero_grad()
        (w * 1e-20).sum().backward()
        optimizer.step()
    assert w.item() == pytest.approx(-30)
