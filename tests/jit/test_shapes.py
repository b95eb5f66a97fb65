"""Shapes that do not fill a vector or a tile, and sizes at which work is cut into tasks."""

import itertools

import numpy as np
import pytest
from op_table import ORDERS, SMALL, Draw, assert_close, forward_and_backward, read

import minnn
from minnn import nn
from minnn.backends import runtime_for

BY_NAME = {op.name: op for op in SMALL}
BATCHES = (1, 10, 50, 100)
IMAGES, ROWS = (50, 7, 19, 23), (601, 457)


def check(name, shapes, orders=ORDERS[:1], **options):
    """The result and all the gradients, against "cpu" in float64."""
    op, draw = BY_NAME[name], Draw.seeded(0)
    arrays = [draw.floats(shape) for shape in shapes]
    wanted, _, twins = forward_and_backward(op, arrays, options, draw, "cpu", "float64")
    for order in orders:
        result, _, tensors = forward_and_backward(op, arrays, options, draw, "jit", orders=[order])
        assert_close(result, wanted)
        for tensor, twin in zip(tensors, twins, strict=True):
            assert (tensor.grad is None) == (twin.grad is None)
            if twin.grad is not None:
                assert_close(tensor.grad, twin.grad)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize(("inputs", "outputs"), [(784, 129), (31, 10), (1, 7), (1100, 1), (5, 300)])
def test_tiles_of_a_linear_layer(batch, inputs, outputs):
    check("Linear", [(batch, inputs), (outputs, inputs), outputs])


@pytest.mark.parametrize(
    "shapes",
    [
        [ROWS, (457, 129)],
        [(2048, 30), (30, 20)],
        [(7, 2304), (2304, 9)],
        [(13, 3, 17, 33), (13, 3, 33, 65)],
        [(5, 1, 17, 33), (4, 33, 2)],
        [(50, 61, 47), (47, 33)],
        [(300, 500), (500,)],
        [(9, 0), (0, 5)],
    ],
    ids=str,
)
def test_tiles_of_a_product(shapes):
    check("matmul", shapes, ORDERS[:3])


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        ((1, 28, 28), (7, 1, 5, 5), {"padding": 2}),
        ((3, 13, 12), (13, 3, 3, 4), {"stride": 2, "padding": 1}),
        ((5, 14, 17), (3, 5, 3, 2), {"stride": (3, 2), "dilation": (2, 3), "padding": (4, 1)}),
        ((67, 5, 6), (25, 67, 3, 3), {"padding": 1}),
        ((9, 7, 7), (11, 9, 1, 1), {"stride": 2}),
        ((6, 5, 5), (20, 6, 5, 5), {}),
        ((2, 9, 11), (5, 2, 2, 3), {"stride": (2, 3), "padding": (3, 5)}),
    ],
    ids=str,
)
def test_tiles_of_a_convolution(batch, image, weight, options):
    check("conv2d/implicit_gemm", [(batch, *image), weight, weight[0]], **options)


def test_an_empty_batch_goes_through_a_transposed_convolution():
    x = minnn.ones((0, 2, 5, 5), device="jit", requires_grad=True)
    weight = minnn.ones((2, 3, 3, 3), device="jit", requires_grad=True)
    y = minnn.conv_transpose2d(x, weight, stride=2)
    y.sum().backward()
    assert (y.shape, x.grad.shape) == ((0, 3, 11, 11), x.shape)
    assert not read(weight.grad).any()


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 2},
        {"kernel_size": 3, "stride": 2, "padding": 1},
        {"kernel_size": (3, 1), "stride": (1, 2)},
    ],
    ids=str,
)
def test_vectors_of_pooling(batch, options):
    check("max_pool2d", [(batch, 7, 19, 23)], **options)


@pytest.mark.parametrize("kernel", [2, (3, 2)])
def test_pooling_treats_ties_nans_and_infinities_as_the_cpu_does(kernel):
    random = np.random.default_rng(0)
    pixels = random.choice([0, 0, 1, np.nan, np.inf, -np.inf, -np.inf], (21, 3, 12, 11))
    gradient = random.choice([1, -2, 3, np.inf], minnn.max_pool2d(pixels, kernel, padding=1).shape)
    results = []
    for device in ("cpu", "jit"):
        x = minnn.Tensor(pixels, device=device, requires_grad=True)
        pooled = minnn.max_pool2d(x, kernel, padding=1)
        pooled.backward(minnn.Tensor(gradient, device=device))
        results.append([read(pooled), read(x.grad)])
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    "shapes",
    [
        [IMAGES, IMAGES],
        [IMAGES, (7, 1, 23)],
        [ROWS, (601, 1)],
        [(3, 70_001), (3, 1)],
        [(40_001, 2), (2,)],
    ],
    ids=str,
)
def test_a_large_formula_in_every_memory_order(shapes):
    check("hadamard", shapes, ORDERS)


@pytest.mark.parametrize("name", ["sum", "max", "argmax"])
@pytest.mark.parametrize(
    ("shape", "axis"), [(ROWS, 0), (ROWS, 1), ((40_001, 7), 0), ((2, 150_001), 1), (IMAGES, 2)]
)
def test_a_large_reduction(name, shape, axis):
    check(name, [shape], axis=axis, keepdims=False)


def test_a_long_sum_loses_no_digits():
    x = minnn.full((3_000_000,), 0.1, device="jit")
    assert x.sum().item() == pytest.approx(300_000, rel=3e-7)
    assert read(x.reshape(-1, 3).sum(axis=0)) == pytest.approx([100_000] * 3, rel=3e-7)


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("softmax", [ROWS], {"axis": 0}),
        ("log_softmax", [ROWS], {"axis": 1}),
        ("BatchNorm1d", [IMAGES, 7, 7], {}),
        ("avg_pool2d", [IMAGES], {"kernel_size": 2}),
        ("concatenate", [IMAGES, IMAGES], {"axis": 1}),
    ],
    ids=str,
)
def test_other_large_ops(name, shapes, options):
    check(name, shapes, **options)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64"])
def test_whole_numbers_are_reduced_exactly(dtype):
    values = np.random.default_rng(0).integers(-100, 100, (300, 5)).astype(dtype)
    x = minnn.Tensor(values, dtype, "jit")
    for name, axis in itertools.product(["sum", "min"], [0, 1]):
        wanted = getattr(values, name)(axis=axis)
        np.testing.assert_array_equal(read(getattr(x, name)(axis=axis)), wanted)


def test_rows_picked_many_times_add_up_their_gradients():
    draw = Draw.seeded(0)
    picks, values = draw.labels(2000, 700), draw.floats((2000, 300))
    wanted = np.zeros((700, 300))
    np.add.at(wanted, picks, values)
    table = minnn.zeros(wanted.shape, device="jit", requires_grad=True)
    table[minnn.Tensor(picks, device="jit")].backward(minnn.Tensor(values, device="jit"))
    assert_close(table.grad, wanted)


def test_one_shape_in_several_types_gets_a_kernel_for_each():
    for kind, index in itertools.product(["float32", "int64"], ["int64", "uint8", "int32"]):
        rows = minnn.Tensor(np.array([2, 0, 1], index), index, "jit")
        table = minnn.Tensor(np.arange(6).reshape(3, 2), kind, "jit")
        assert read(table[rows]).tolist() == [[4, 5], [0, 1], [2, 3]]
        assert read(nn.functional.one_hot(rows, 3)).argmax(1).tolist() == [2, 0, 1]


def test_memory_is_steady_over_many_fits():
    model = nn.Sequential(nn.Linear(20, 30), nn.ReLU(), nn.Linear(30, 3)).to_device("jit")
    x, y = minnn.normal((70, 20)).to_device("jit"), minnn.Tensor(np.arange(70) % 3, device="jit")
    options = {"optimizer": minnn.optim.SGD(model.parameters(), lr=0.1), "progress": False}
    pool, blocks = runtime_for("jit").pool, []
    for _ in range(12):
        minnn.fit(model, x, y, loss=minnn.cross_entropy, epochs=1, batch_size=8, **options)
        blocks.append(len(pool.owned))
    assert blocks[-1] == blocks[3]
