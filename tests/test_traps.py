"""Inputs on which libraries like this one have gone wrong, with the right results."""

import gc
import itertools
import math
import tracemalloc

import numpy as np
import pytest
from op_table import assert_close, read

import minnn
from minnn import ShapeError, Tensor, nn, optim
from minnn.backends import runtime_for


@pytest.fixture
def leaf(device):
    return lambda values: Tensor(values, device=device, requires_grad=True)


@pytest.fixture
def tensor(device):
    return lambda values, dtype=None: Tensor(values, dtype, device)


def values(tensor):
    return read(tensor).tolist()


# Autograd


def test_a_column_times_a_row(leaf):
    column, row = leaf([[1], [2]]), leaf([10, 20, 30])
    (column * row).sum().backward()
    assert (values(column.grad), values(row.grad)) == ([[60], [60]], [3, 3, 3])


def test_a_position_picked_twice_counts_twice(leaf):
    x = leaf([5, 6, 7])
    x[[0, 0, 2]].sum().backward()
    assert values(x.grad) == [2, 0, 1]


def test_a_value_used_at_two_depths(leaf):
    x = leaf(3)
    h = x * x
    (h * h + h).backward()
    assert x.grad.item() == 114


def test_a_second_backward_says_that_the_graph_was_freed(leaf):
    x = leaf(3)
    y = x * x
    y.backward()
    with pytest.raises(RuntimeError, match="graph .* was freed"):
        y.backward()
    assert x.grad.item() == 6


@pytest.mark.parametrize("walked", [True, False])
def test_a_chain_of_5000_ops_needs_no_recursion(leaf, walked):
    y = x = leaf(0)
    for _ in range(5000):
        y = y + 1
    assert y.item() == 5000
    if walked:
        y.backward()
        assert x.grad.item() == 1
    del y


def test_gradients_that_start_as_one_array_do_not_add_into_each_other(leaf):
    x, y = leaf([1]), leaf([1])
    ((x + y) + x).backward()
    assert (values(x.grad), values(y.grad)) == ([2], [1])


def test_overwriting_the_source_array_changes_nothing(leaf):
    source = np.array([3], "float32")
    x = leaf(source)
    y = x**2
    source[0] = 10
    y.backward()
    assert values(x.grad) == [6]


def test_an_ndarray_on_the_left_gives_a_tensor_with_its_gradient():
    x = Tensor([1, 2], requires_grad=True)
    product, dot = np.array([3, 4]) * x, np.array([[10.0, 20.0]]) @ x
    assert (type(product), type(dot)) == (Tensor, Tensor)
    (product.sum() + dot.sum()).backward()
    assert values(x.grad) == [13, 24]


@pytest.mark.parametrize(
    "scalar", [np.float32(3), np.float64(3), np.int64(3), np.uint8(3)], ids=repr
)
def test_a_numpy_scalar_on_the_left_gives_a_tensor_with_its_gradient(leaf, scalar):
    x = leaf([1, 2])
    y = scalar * x
    assert (type(y), y.dtype) == (Tensor, "float32")
    y.sum().backward()
    assert values(x.grad) == [3, 3]


@pytest.mark.parametrize("shrink", [Tensor.sum, lambda h: h[0]], ids=["sum", "one element"])
def test_a_running_total_of_losses_keeps_no_activations(device, shrink):
    x = minnn.ones(5000, device=device, requires_grad=True)

    def bytes_in_use():
        if device == "cpu":
            arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
            return sum(
                each.size for each in tracemalloc.take_snapshot().filter_traces([arrays]).traces
            )
        return runtime_for(device).pool.bytes_in_use

    gc.disable()
    if device == "cpu":
        tracemalloc.start()
    try:
        before, total = bytes_in_use(), 0
        for _ in range(200):
            loss = shrink(minnn.relu(x * 2))
            loss.backward()
            total = total + loss
        assert bytes_in_use() - before < 3 * x.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()
    assert total.item() == 200 * loss.item()


def test_gradcheck_passes_a_float32_layer_and_names_the_worst_element_of_a_wrong_one(device, leaf):
    assert minnn.gradcheck(nn.Linear(3, 2).to_device(device), minnn.normal((2, 3), device=device))
    wrong = minnn.elementwise(lambda x: x * x, lambda x, y: 2 * np.minimum(x, 2))
    with pytest.raises(AssertionError, match=r"input 0 .* element \(1, 0\).* gives"):
        minnn.gradcheck(wrong, leaf([[1, 2.5], [9, 0]]))


# Numbers


def test_huge_logits_of_both_signs(leaf, tensor):
    logits = leaf([[-500, 0, 500]])
    loss = minnn.cross_entropy(logits, tensor([0]))
    loss.backward()
    assert (loss.item(), values(logits.grad)) == (1000, [[-1, 0, 1]])


@pytest.mark.parametrize("target", [[1], [[0.0, 1.0, 0.0]]], ids=["label", "probabilities"])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_equal_huge_logits(tensor, target, smoothing):
    loss = minnn.cross_entropy(tensor([[3e8] * 3]), tensor(target), label_smoothing=smoothing)
    assert loss.item() == pytest.approx(math.log(3))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_sigmoid_far_from_zero(leaf):
    x = leaf([-200, 200])
    y = minnn.sigmoid(x)
    y.sum().backward()
    assert (values(y), values(x.grad)) == ([0, 1], [0, 0])


def test_binary_cross_entropy_of_certainties(leaf, tensor):
    sure = leaf([1])
    loss = minnn.binary_cross_entropy(sure, tensor([1.0]))
    loss.backward()
    assert loss.item() == 0
    assert math.isfinite(sure.grad.item())
    assert minnn.binary_cross_entropy(tensor([1e-9]), tensor([0.0])).item() * 1e9 == pytest.approx(
        1
    )
    logit = leaf([100])
    loss = minnn.binary_cross_entropy_with_logits(logit, tensor([0.0]))
    loss.backward()
    assert (loss.item(), logit.grad.item()) == (100, 1)


@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize(("base", "exponent", "slope"), [(0, 0, 0), (0, 2, 0), (-3, 2, -6)])
def test_powers_of_zero_and_of_negative_numbers(leaf, tensor, base, exponent, slope, as_tensor):
    x = leaf(base)
    y = x ** (tensor(float(exponent)) if as_tensor else exponent)
    y.backward()
    assert (y.item(), x.grad.item()) == (base**exponent, slope)


def test_relu_keeps_nan(tensor):
    np.testing.assert_array_equal(read(minnn.relu(tensor([np.nan, -1, 2]))), [np.nan, 0, 2])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "largest",
    [Tensor.max, lambda x: x.max((1, 0)), lambda x: minnn.max_pool2d(x[None, None], 2)],
    ids=["max", "axes", "pool"],
)
def test_the_first_of_equal_maxima_takes_the_whole_gradient(leaf, largest, transposed):
    x = leaf([[0, 7], [7, 7]])
    largest(x.T if transposed else x).sum().backward()
    assert values(x.grad.T if transposed else x.grad) == [[0, 1], [0, 0]]


@pytest.mark.parametrize("pixels", [[[-4, -3], [-2, -1]], [[-np.inf] * 2] * 2], ids=str)
def test_padding_never_wins_a_max_pool(leaf, pixels):
    x = leaf([[pixels]])
    y = minnn.max_pool2d(x, 2, padding=1)
    y.sum().backward()
    assert (values(y), values(x.grad)) == ([[pixels]], [[[[1, 1], [1, 1]]]])


def test_small_integers_do_not_wrap(tensor):
    assert (tensor(200, "uint8") + tensor(100, "uint8")).item() == 300
    assert (tensor(200, "uint8") + 100).item() == 300
    assert tensor([True] * 300).sum().item() == 300


@pytest.mark.parametrize("centre", [0.1, 10_000])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2_000_003,), None), ((1_000_003, 2), 0), ((2, 1_000_003), 1), ((1000, 2, 1001), (0, 2))],
    ids=str,
)
def test_float32_means_and_variances_of_millions_of_values(device, centre, shape, axis):
    data = np.random.default_rng(0).random(shape, np.float32) + np.float32(centre)
    exact = data.astype(np.float64)
    x = Tensor(data, device=device)
    mean = x.mean(axis, keepdims=True)
    np.testing.assert_allclose(read(mean), exact.mean(axis, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(read(((x - mean) ** 2).mean(axis)), exact.var(axis), rtol=1e-4)


@pytest.mark.parametrize("rows", [100, 1000, 5000])
def test_batch_norm_of_values_near_ten_thousand(device, rows):
    data = np.random.default_rng(0).standard_normal((rows, 40), np.float32) + 10_000
    layer = nn.BatchNorm1d(40, momentum=1).to_device(device)
    layer(Tensor(data, device=device))
    exact = data.astype(np.float64)
    np.testing.assert_allclose(read(layer.running_mean), exact.mean(0), rtol=1e-5)
    np.testing.assert_allclose(read(layer.running_var), exact.var(0, ddof=1), rtol=1e-4)


def test_a_product_whose_inner_axis_is_one_more_than_a_tile(device):
    product = minnn.ones(3, 17, device=device) @ minnn.ones(17, 5, device=device)
    assert values(product) == [[17] * 5] * 3


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[::-1], lambda x: x[1::2, ::-3]], ids=["T", "back", "steps"]
)
def test_a_view_survives_the_trip_to_a_device_and_back(device, view):
    array = np.arange(35, dtype="float32").reshape(5, 7)
    for moved in (
        Tensor(view(array)).to_device(device),
        view(Tensor(array)).to_device(device),
        view(Tensor(array).to_device(device)),
    ):
        assert values(moved) == view(array).tolist()


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)], ids=str)
@pytest.mark.parametrize(
    "work",
    [
        lambda lib, x: lib.exp(x) * 2 + x,
        lambda lib, x: lib.where(x > 0, x, 0),
        lambda lib, x: lib.maximum(x, 1) ** 3,
        lambda lib, x: x.sum(),
        lambda lib, x: x[None].sum(-1),
        lambda lib, x: x[None].max(axis=0),
        lambda lib, x: x[None].argmax(0),
        lambda lib, x: x.T.reshape(x.size),
        lambda lib, x: x[None] @ x[None].T if x.ndim < 2 else x @ x.T,
        lambda lib, x: lib.concatenate([x[None], x[None]]),
        lambda lib, x: lib.repeat(x, 2),
        lambda lib, x: x[None][[0, 0]],
    ],
)
def test_tensors_without_elements_or_axes_give_what_numpy_gives(device, shape, work):
    array = np.full(shape, 2, "float32")
    x = Tensor(array, device=device, requires_grad=True)
    with runtime_for("sim" if device == "cpu" else device).recording() as launches:
        result = work(minnn, x)
        assert_close(result, work(np, array))
        if result.requires_grad:
            result.sum().backward()
            assert read(x.grad).shape == shape
    assert all(math.prod(launch.grid) for launch in launches)


def test_the_mean_of_nothing_is_nan_and_its_softmax_is_empty(device):
    nothing = minnn.ones(0, 3, device=device)
    assert np.isnan(read(nothing.mean(0))).tolist() == [True] * 3
    assert minnn.softmax(nothing).shape == (0, 3)
    assert minnn.max_pool2d(nothing.reshape(0, 1, 4, 4), 2).shape == (0, 1, 2, 2)
    assert nn.Linear(3, 2).to_device(device)(nothing).shape == (0, 2)


# Training


def test_a_short_last_batch_counts_for_its_rows_alone(device, tensor):
    model = nn.Linear(1, 1, bias=False).to_device(device)
    nn.init.zeros_(model.weight)
    x, y = minnn.ones(6, 1, device=device), tensor([[1.0]] * 4 + [[2.0]] * 2)
    frozen = optim.SGD(model.parameters(), lr=0)
    history = minnn.fit(
        model, x, y, loss=minnn.mse_loss, optimizer=frozen, epochs=4, batch_size=4, progress=False
    )
    assert history.loss == pytest.approx([2] * 4)
    assert minnn.evaluate(model, x, y, loss=minnn.mse_loss).loss == 2


def test_a_parameter_of_two_layers_is_stepped_once(device):
    first, second = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    second.weight = first.weight = nn.Parameter([[3]])
    model = nn.Sequential(first, second).to_device(device)
    optimizer = optim.SGD(first.parameters() + second.parameters(), lr=0.25)
    model(minnn.ones(1, 1, device=device)).backward()
    optimizer.step()
    assert len(model.parameters()) == 1
    assert first.weight.item() == 3 - 0.25 * 6


@pytest.mark.parametrize(
    "make", [lambda p: optim.SGD(p, 0.1, 0.9), optim.Adam], ids=["SGD", "Adam"]
)
def test_an_optimizers_state_follows_its_model_to_another_device(compiled_device, make):
    def weights_after(devices):
        minnn.manual_seed(0)
        model, x = nn.Linear(3, 2), minnn.normal((4, 3))
        optimizer = make(model.parameters())
        for device in devices:
            model.to_device(device)
            optimizer.zero_grad()
            (model(x.to_device(device)) ** 2).sum().backward()
            optimizer.step()
        return model.weight

    assert_close(weights_after(["cpu", compiled_device, "cpu"]), weights_after(["cpu"] * 3))


def test_batch_norm_refuses_one_value_per_channel_and_keeps_its_statistics(device):
    layer = nn.BatchNorm1d(2).to_device(device)
    with pytest.raises(ShapeError, match="one value per channel"):
        layer(minnn.ones(1, 2, device=device))
    assert (values(layer.running_mean), values(layer.running_var)) == ([0, 0], [1, 1])
    assert layer.num_batches_tracked.item() == 0


def test_batch_norm_trains_on_nine_rows_in_batches_of_four(device):
    layer = nn.BatchNorm1d(2).to_device(device)
    x, optimizer = minnn.normal((9, 2), device=device), optim.SGD(layer.parameters(), lr=0.1)
    minnn.fit(
        layer,
        x,
        x,
        loss=minnn.mse_loss,
        optimizer=optimizer,
        epochs=1,
        batch_size=4,
        progress=False,
    )
    assert optimizer.steps == layer.num_batches_tracked.item() == 2


def test_batch_norm_gives_the_same_outputs_from_its_state(device):
    trained, fresh = (nn.BatchNorm1d(2).to_device(device) for _ in range(2))
    x = minnn.normal((9, 2), 5, 3, device=device)
    trained(x)
    assert values(fresh.eval()(x)) != values(trained.eval()(x))
    fresh.load_state_dict(trained.state_dict())
    assert values(fresh(x)) == values(trained(x))


@pytest.mark.parametrize(("rows", "inner", "columns"), list(itertools.product((1, 3), repeat=3)))
@pytest.mark.parametrize(("left", "right"), [(0.0, np.nan), (np.inf, 0.0)])
def test_a_product_never_skips_what_a_zero_meets(device, rows, inner, columns, left, right):
    a = minnn.full((rows, inner), left, device=device)
    assert np.isnan(read(a @ minnn.full((inner, columns), right, device=device))).all()


@pytest.mark.parametrize("position", range(4))
def test_a_nan_wins_its_pooling_window_and_takes_the_gradient(leaf, position):
    pixels = np.array([3.0, 9, 1, 2])
    pixels[position] = np.nan
    x = leaf(pixels.reshape(1, 1, 2, 2))
    pooled = minnn.max_pool2d(x, 2)
    pooled.backward()
    assert math.isnan(pooled.item())
    np.testing.assert_array_equal(read(x.grad).ravel(), np.isnan(pixels))


@pytest.mark.parametrize("logit", [0.5, 8.0, 17.0, 30.0, 80.0])
def test_a_sure_and_right_answer_keeps_the_digits_of_its_tiny_loss(tensor, logit):
    loss = minnn.binary_cross_entropy_with_logits(tensor([logit]), tensor([1.0]))
    assert loss.item() == pytest.approx(math.log1p(math.exp(-logit)), rel=1e-5, abs=0)
    loss = minnn.binary_cross_entropy(tensor([math.exp(-logit)]), tensor([0.0]))
    assert loss.item() == pytest.approx(-math.log1p(-math.exp(-logit)), rel=1e-5, abs=0)


def test_ops_are_quiet_and_leave_numpys_settings_to_the_user():
    class Spy(minnn.Function):
        def forward(self, x):
            seen.append((np.geterr(), np.getbufsize()))
            return x

        backward = forward

    seen, x = [], Tensor([3e38], requires_grad=True)
    with np.errstate(all="raise"):
        own = np.geterr(), np.getbufsize()
        for _ in range(2):
            Spy.apply(x * x).backward()
        optim.SGD([x], lr=10).step()
        assert seen == [own] * 4
        assert (np.geterr(), np.getbufsize()) == own
    assert x.item() == -math.inf
