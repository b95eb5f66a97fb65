"""The CPU at the sizes, and in the memory orders, at which its fast paths take over."""

import itertools
import tracemalloc

import numpy as np
import pytest
from op_table import ORDERS, SMALL, Draw, assert_close, forward_and_backward, read

import minnn
from minnn import nn

IMAGES, ROWS = (50, 6, 30, 29), (601, 457)
BY_NAME = {op.name: op for op in SMALL}
ELEMENTWISE = ["relu", "sigmoid", "tanh", "exp", "abs", "square", "Dropout", "elementwise"]
REDUCTIONS = ["sum", "mean", "max", "min", "argmax", "norm"]

CASES = [
    *((name, [IMAGES], {}) for name in ELEMENTWISE),
    *((name, [IMAGES, (6, 1, 29)], {}) for name in ("add", "hadamard", "maximum")),
    *(
        (name, [shape], {"axis": axis, "keepdims": False})
        for name in REDUCTIONS
        for shape, axis in [(IMAGES, (0, 2, 3)), (ROWS, 1), ((40_001, 7), 0)]
    ),
    *((name, [ROWS], {"axis": axis}) for name in ("softmax", "log_softmax") for axis in (0, 1)),
    *((name, [(7, 90, 11)], {"axis": 2}) for name in ("softmax", "log_softmax")),
    ("matmul", [ROWS, (457, 129)], {}),
    ("matmul", [(50, 61, 47), (47, 33)], {}),
    ("Linear", [(50, 784), (300, 784), 300], {}),
    ("Linear", [(1, 784), (300, 784), 300], {}),
    ("BatchNorm1d", [IMAGES, 6, 6], {}),
    ("BatchNorm1d", [ROWS, 457, 457], {}),
    ("max_pool2d", [IMAGES], {"kernel_size": 2}),
    ("max_pool2d", [IMAGES], {"kernel_size": 3, "stride": 2, "padding": 1}),
    ("max_pool2d", [(50, 13, 37, 30)], {"kernel_size": 2}),  # in unequal blocks
    ("max_pool2d", [(50, 13, 37, 30)], {"kernel_size": (3, 1), "stride": 2}),
    ("max_pool2d", [(50, 13, 37, 30)], {"kernel_size": (4, 3), "padding": 1}),
    # The weight's gradient is summed in parts, of which the last is short.
    ("conv2d/implicit_gemm", [(301, 1, 9, 28), (6, 1, 5, 5), 6], {"padding": 2}),
    ("sum", [(9, 41, 33, 29)], {"axis": 1, "keepdims": True}),
    ("avg_pool2d", [IMAGES], {"kernel_size": 2}),
    ("local_response_norm", [IMAGES], {"size": 3, "alpha": 0.5}),
    ("reshape", [IMAGES], {"shape": (50, -1)}),
    ("concatenate", [IMAGES, IMAGES], {"axis": 1}),
    ("mse_loss", [ROWS, ROWS], {}),
]


class BatchInnermost(Draw):
    """The order in which a convolution leaves its result."""

    def permutation(self, count):
        return (*range(1, count), 0)[:count]


@pytest.mark.parametrize(("name", "shapes", "options"), CASES, ids=str)
def test_an_op_on_a_large_array_equals_pytorchs_in_every_memory_order(torch, name, shapes, options):
    op, draw = BY_NAME[name], BatchInnermost.seeded(0)
    arrays = [draw.floats(shape) for shape in shapes]
    twins = [torch.tensor(array, requires_grad=True) for array in arrays]
    wanted = op.oracle(torch, *twins, **options)
    for orders in (["row-major"], ["permuted"], ORDERS):
        result, weights, tensors = forward_and_backward(
            op, arrays, options, draw, "cpu", "float32", orders
        )
        assert_close(result, wanted.detach())
        if wanted.requires_grad:
            gradients = torch.autograd.grad(wanted, twins, torch.tensor(weights), retain_graph=True)
            for tensor, gradient in zip(tensors, gradients, strict=True):
                # A mean's gradients are tiny, and would pass for zeros.
                scale = gradient.abs().max()
                assert_close(tensor.grad / scale.item(), gradient / scale)


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("kernel", [2, (2, 3), (3, 2)])
def test_pooling_treats_ties_nans_and_infinities_alike_in_every_memory_order(kernel, padding):
    random = np.random.default_rng(0)
    pixels = random.choice([0, 0, 1, np.nan, np.inf, -np.inf, -np.inf], (40, 9, 31, 29))
    shape = minnn.max_pool2d(pixels, kernel, padding=padding).shape
    gradient = random.choice([1, -2, 3, np.inf], shape)
    results = []
    for order in ("row-major", "permuted"):
        x = BatchInnermost.seeded(0).tensor(pixels, "cpu", [order])
        x.requires_grad = True
        pooled = minnn.max_pool2d(x, kernel, padding=padding)
        pooled.backward(gradient)
        results.append([read(pooled), read(x.grad)])
    np.testing.assert_equal(results[1], results[0])
    assert np.count_nonzero(results[0][1]) == gradient.size  # one winner in each window


@pytest.mark.parametrize("shape", [ROWS, IMAGES, (200, 1, 1, 201)])
def test_operands_in_different_memory_orders_keep_their_values_and_types(shape):
    draw = BatchInnermost.seeded(0)
    mask, a, b = draw.mask(shape), draw.floats(shape), draw.floats(shape[-1:])
    for first, second in itertools.product(ORDERS, repeat=2):
        x, y = draw.tensor(mask, "cpu", [first]), draw.tensor(a, "cpu", [second])
        spread = minnn.broadcast_to(minnn.Tensor(b, "float64"), shape)
        np.testing.assert_array_equal(minnn.where(x, y, spread), np.where(mask, a, b), strict=True)
        np.testing.assert_array_equal(spread - y, b - a, strict=True)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("row", [(), (0,), (5,), (4, 9), (300,)])
def test_rows_picked_many_times_add_up_their_gradients(row, order):
    draw = BatchInnermost.seeded(0)
    picks, values = draw.labels(200, 7) - 3, draw.floats((200, *row))
    wanted = np.zeros((7, *row))
    np.add.at(wanted, picks, values)
    for key in (picks, (picks, ...)):  # the short way and the general one
        table = minnn.zeros(wanted.shape, dtype="float64", requires_grad=True)
        table[key].backward(draw.tensor(values, "cpu", [order]))
        assert_close(table.grad, wanted)


def test_a_matrix_is_not_copied_to_multiply_one_vector():
    layer, vector = nn.Linear(900, 900), minnn.ones(900)
    tracemalloc.start()
    try:
        results = layer.weight @ vector, vector @ layer.weight.T, layer(vector[None]) - layer.bias
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < layer.weight.nbytes / 10
    for result in results:
        assert_close(result.reshape(900), read(layer.weight).sum(1))


@pytest.mark.parametrize("kernel", [1, 3])
def test_a_large_convolutions_weight_is_updated_in_every_block(kernel):
    layer = nn.Conv2d(801 // kernel, 807 // kernel, kernel)
    before, optimizer = read(layer.weight), minnn.optim.SGD([layer.weight], lr=0.5)
    layer.weight.grad = minnn.normal(layer.weight.shape)
    optimizer.step()
    assert_close(layer.weight, before - 0.5 * read(layer.weight.grad))


def lenet(nn):
    return nn.Sequential(
        nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 10),
    )  # fmt: skip


def normalised(nn):
    return nn.Sequential(
        nn.Conv2d(1, 8, (3, 4), stride=2), nn.BatchNorm2d(8), nn.Tanh(), nn.AvgPool2d(3, 1, 1),
        nn.LocalResponseNorm(3, 0.5), nn.Conv2d(8, 5, 3, padding=1, dilation=2, bias=False),
        nn.MaxPool2d(3, 2, 1), nn.Softmax(1), nn.Flatten(), nn.Linear(180, 10), nn.LogSoftmax(1),
    )  # fmt: skip


def dense(nn):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(784, 300), nn.ReLU(), nn.Linear(300, 50), nn.Sigmoid(),
        nn.Linear(50, 10, bias=False),
    )  # fmt: skip


@pytest.mark.parametrize("batch", [1, 50])
@pytest.mark.parametrize("network", [lenet, normalised, dense])
def test_three_steps_of_a_whole_network_equal_pytorchs(torch, network, batch):
    model, twin = network(nn), network(torch.nn).double()
    twin.load_state_dict({name: torch.tensor(read(t)) for name, t in model.state_dict().items()})
    optimizer = minnn.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    twin_optimizer = torch.optim.SGD(twin.parameters(), lr=0.05, momentum=0.9)
    draw = Draw.seeded(0)
    for _ in range(3):
        # As in a real digit, the blank border makes every window there a tie.
        pixels = np.pad(draw.floats((batch, 1, 18, 18), 0, 1), [(0, 0), (0, 0), (5, 5), (5, 5)])
        labels = draw.labels(batch, 10)
        optimizer.zero_grad()
        twin_optimizer.zero_grad()
        scores, twin_scores = model(minnn.Tensor(pixels)), twin(torch.tensor(pixels))
        assert_close(scores, twin_scores.detach())
        minnn.cross_entropy(scores, labels).backward()
        torch.nn.functional.cross_entropy(twin_scores, torch.tensor(labels)).backward()
        for parameter, other in zip(model.parameters(), twin.parameters(), strict=True):
            error = np.abs(read(parameter.grad) - other.grad.numpy()).max()
            assert error <= 1e-4 * other.grad.abs().max() + 1e-7
        optimizer.step()
        twin_optimizer.step()
    for name, tensor in model.state_dict().items():
        assert_close(tensor, twin.state_dict()[name])


def test_an_activation_that_two_ops_use_is_not_overwritten_by_either():
    x = minnn.normal(IMAGES, requires_grad=True)
    hidden = minnn.conv2d(x, minnn.normal((6, 6, 3, 3)))
    hidden.retain_grad()
    before = read(hidden)
    rectified = minnn.relu(hidden)
    rectified.retain_grad()
    gradient = minnn.normal(hidden.shape)
    given = read(gradient)
    (rectified + hidden).backward(gradient)
    np.testing.assert_array_equal(read(hidden), before)
    np.testing.assert_array_equal(read(rectified), np.maximum(before, 0))
    np.testing.assert_array_equal(read(gradient), given)
    np.testing.assert_array_equal(read(rectified.grad), given)
    np.testing.assert_array_equal(read(hidden.grad), given * (before > 0) + given)
