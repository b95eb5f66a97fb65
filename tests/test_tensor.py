"""Making, converting, copying and reading tensors."""

import copy
import pickle

import numpy as np
import pytest
from op_table import assert_close, read

import minnn
from minnn import ShapeError, Tensor, nn, optim

TYPES = ("float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool")
COPIES = pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))],
    ids=["deepcopy", "pickle"],
)


def values(tensor):
    return read(tensor).tolist()


def test_a_tensor_describes_itself(device):
    x = minnn.zeros(2, 3, dtype="float64", device=device)
    assert (x.shape, x.ndim, x.size, x.nbytes, len(x)) == ((2, 3), 2, 6, 48, 2)
    assert (x.dtype, x.device, x.requires_grad, x.grad) == (np.float64, device, False, None)
    assert x.T.shape == (3, 2)


@pytest.mark.parametrize(
    "data",
    [
        (0, 1, 2),
        range(3),
        [np.int8(0), 1, 2.0],
        [Tensor(0), Tensor(1), Tensor(2)],
        np.arange(3, dtype=">i2"),
        np.arange(3).astype(object),
        memoryview(b"\0\1\2"),
        Tensor([0, 1, 2]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_any_array_like_makes_a_tensor(device, data):
    assert values(Tensor(data, device=device)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("data", "dtype", "error", "message"),
    [
        ([[1, 2], [3]], None, ShapeError, "every row must have the same length"),
        (["1"], None, TypeError, "expected real numbers"),
        ([1, None], None, TypeError, "expected real numbers"),
        ([1j], None, TypeError, "expected real numbers"),
        ([1], "complex64", TypeError, "cannot hold complex64"),
        ([1, 300], "uint8", OverflowError, "from 1 to 300 do not fit in uint8"),
        ([np.nan], "int64", OverflowError, "do not fit"),
        ([2**63], None, OverflowError, "do not fit in int64"),
        ([1, 2**70], None, OverflowError, "do not fit in int64"),
    ],
    ids=str,
)
def test_data_that_no_tensor_can_hold_is_refused(data, dtype, error, message):
    with pytest.raises(error, match=message):
        Tensor(data, dtype)


@pytest.mark.parametrize("source", TYPES)
def test_astype_among_all_types_follows_numpy(source):
    array = np.array([0, 1, 2.75, 100.5, 0.25] + [-3.5] * (source != "uint8")).astype(source)
    for target in TYPES:
        usable = array[:5] if target == "uint8" else array  # C leaves -3.5 as unsigned undefined
        converted = Tensor(usable, source).astype(target)
        np.testing.assert_array_equal(read(converted), usable.astype(target), strict=True)


@pytest.mark.parametrize("other", TYPES[2:])
def test_astype_on_a_device_to_and_from_every_type(kernel_device, other):
    array = np.float32([0, 1, 2.75, 100.5, 0.25] + [-3.5] * (other != "uint8"))
    converted = Tensor(array, device=kernel_device).astype(other)
    np.testing.assert_array_equal(read(converted), array.astype(other), strict=True)
    back = array.astype(other).astype("float32")
    np.testing.assert_array_equal(read(converted.astype("float32")), back, strict=True)


def test_gradients_pass_through_astype_between_floats_only():
    x = Tensor([1.5], requires_grad=True)
    assert not x.astype("int64").requires_grad
    (x.astype("float16") * 3).backward()
    assert (values(x.grad), x.grad.dtype) == ([3], "float32")


@COPIES
def test_a_copied_tensor_has_the_values_and_gradient_but_a_life_of_its_own(device, duplicate):
    x = nn.Parameter(Tensor([[1, 2], [3, 4]], "float64", device).T)
    x.sum().backward()
    twin = duplicate(x)
    assert (type(twin), twin.dtype, twin.device) == (nn.Parameter, "float64", device)
    twin.sum().backward()
    assert values(twin) == [[1, 3], [2, 4]]
    assert (values(twin.grad), values(x.grad)) == ([[2, 2]] * 2, [[1, 1]] * 2)


@COPIES
def test_a_copy_of_a_computed_tensor_leaves_the_graph_behind(duplicate):
    x = Tensor([1], requires_grad=True)
    twin = duplicate(x * 2)
    twin.backward()
    assert (values(twin), values(twin.grad), x.grad) == ([2], [1], None)


@COPIES
def test_a_copied_model_and_optimizer_train_on_as_the_originals_do(device, duplicate):
    def step(model, optimizer):
        optimizer.zero_grad()
        minnn.mse_loss(model(x), x).backward()
        optimizer.step()

    shared, x = nn.Linear(2, 2), minnn.normal((4, 2), device=device)
    model = nn.Sequential(shared, nn.ReLU(), shared).to_device(device)
    optimizer = optim.SGD(model.parameters(), optim.linear_decay(0.1, 5), momentum=0.9)
    step(model, optimizer)
    twin, twin_optimizer = duplicate((model, optimizer))
    assert twin[0] is twin[2] is not shared
    assert len(pickle.dumps(optimizer)) < 10_000  # and so none of the device's other memory
    step(model, optimizer)
    assert values(twin[0].weight) != values(shared.weight)
    step(twin, twin_optimizer)
    for name, tensor in model.state_dict().items():
        assert_close(twin.state_dict()[name], tensor)


def test_one_element_becomes_a_python_number(device):
    x = Tensor([[2.5]], device=device)
    assert (x.item(), float(x), int(x), bool(x), f"{x:.2f}") == (2.5, 2.5, 2, True, "2.50")
    assert "abc"[Tensor(1, device=device)] == "b"
    with pytest.raises(ShapeError, match="exactly one element"):
        minnn.ones(2, device=device).item()


def test_tensors_hash_by_identity():
    a, b = minnn.ones(2), minnn.ones(2)
    assert len({a, b, a}) == 2


def test_iterating_gives_the_rows(device):
    assert [values(row) for row in Tensor([[1, 2], [3, 4]], device=device)] == [[1, 2], [3, 4]]


def test_constant_tensors(device):
    made = {
        "float32": [minnn.zeros(2, device=device), minnn.full((2,), 0.0, device=device)],
        "int64": [minnn.full(2, 0, device=device), minnn.zeros_like(Tensor([1, 2], device=device))],
    }
    for dtype, tensors in made.items():
        assert [(values(t), t.dtype, t.device) for t in tensors] == [([0, 0], dtype, device)] * 2
    assert values(minnn.ones((1, 2), device=device)) == [[1, 1]]
    assert values(minnn.arange(3, device=device)) == [0, 1, 2]
    assert values(minnn.arange(1, 0, -0.5, device=device)) == [1, 0.5]


@pytest.mark.parametrize(
    ("make", "mean", "std"),
    [
        (lambda **where: minnn.uniform((40_000,), -1, 5, **where), 2, 3**0.5),
        (lambda **where: minnn.normal((40_000,), 3, 2, **where), 3, 2),
        (lambda **where: minnn.bernoulli(40_000, 0.2, **where), 0.2, 0.4),
    ],
    ids=["uniform", "normal", "bernoulli"],
)
def test_random_tensors_have_their_distribution_and_follow_the_seed(device, make, mean, std):
    first, second = read(make(device=device)), read(make(device=device))
    assert first.mean() == pytest.approx(mean, abs=4 * std / 200)
    assert first.std() == pytest.approx(std, rel=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / 200
    minnn.manual_seed(0)
    np.testing.assert_array_equal(read(make()), first, strict=True)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        *(
            (name, 1)
            for name in [
                "log",
                "relu",
                "sigmoid",
                "transpose",
                "exp",
                "tanh",
                "abs",
                "sign",
                "sqrt",
                "square",
            ]
        ),
        *(
            (name, 2)
            for name in [
                "add",
                "subtract",
                "hadamard",
                "divide",
                "matmul",
                "power",
                "maximum",
                "minimum",
            ]
        ),
    ],
)
def test_out_takes_the_result_and_is_returned(name, inputs):
    op, x, out = getattr(minnn, name), Tensor([[1.0, 2.0], [3.0, 4.0]]), minnn.zeros(2, 2)
    assert op(*[x] * inputs, out=out) is out
    assert values(out) == values(op(*[x] * inputs))
    with pytest.raises(ShapeError, match=f"{name}.out=.: shape"):
        op(*[x] * inputs, out=minnn.zeros(3))


def test_axpy_and_gemm_are_plain_arithmetic(device):
    a, y = Tensor([[1.0, 2.0], [3.0, 4.0]], device=device), minnn.ones(2, 2, device=device)
    y += 2 * a
    assert values(y) == [[3, 5], [7, 9]]
    minnn.add(0.5 * (a @ a), -1 * y, out=y)
    assert values(y) == [[0.5, 0], [0.5, 2]]
