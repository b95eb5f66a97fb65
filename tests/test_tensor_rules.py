"""The six rules of the design, sentence by sentence."""

import operator

import numpy as np
import pytest
from op_table import assert_close, read

import minnn
from minnn import DeviceError, ShapeError, Tensor, nn, optim
from minnn.backends import runtime_for
from minnn.observe import Observer


def values(tensor):
    return read(tensor).tolist()


@pytest.fixture
def w(device):
    return Tensor([[1, 2], [3, 4]], device=device, requires_grad=True)


class Events(Observer):
    """The names of the events of one kind."""

    def __init__(self, kind):
        self.kind, self.names = kind, []

    def wrap(self, event, name, work):
        if event == self.kind:
            self.names.append(name)
        return work


# 1. Placement is explicit


def test_moving_returns_a_new_tensor_even_on_the_same_device(device):
    x = Tensor([1.0, 2.0], device=device)
    for moved in (x.to_device(device), x.toDevice(device), x.to_host(), x.toHost()):
        assert moved is not x
        moved += 1
        assert values(moved) == [2, 3]
    assert (values(x), x.device, x.to_host().device) == ([1, 2], device, "cpu")


def test_gradients_flow_back_through_moves(device):
    x = Tensor([1, 2], requires_grad=True)
    ((x * 2).to_device(device) * 3).to_host().sum().backward()
    assert (values(x.grad), x.grad.device) == ([6, 6], "cpu")


def test_a_moved_copy_of_a_leaf_gets_its_own_gradient_in_every_backward(device):
    x = Tensor([1, 2], requires_grad=True)
    moved = x.to_device(device)
    for _ in range(2):
        (moved * 3).sum().backward()
    assert values(moved.grad) == values(x.grad) == [6, 6]
    assert (moved.grad.device, x.grad.device) == (device, "cpu")


@pytest.mark.parametrize("freed_by", ["an update", "an optimizer"])
def test_a_moved_copy_becomes_independent(device, freed_by):
    x = Tensor([1, 2], requires_grad=True)
    moved = x.to_device(device)
    if freed_by == "an update":
        with minnn.no_grad():
            moved -= 1
    else:
        optim.SGD([moved], lr=0.1)
    (moved * 3).sum().backward()
    assert (values(moved.grad), x.grad, values(x)) == ([3, 3], None, [1, 2])


def test_a_layer_moves_itself_and_an_earlier_optimizer_follows(device):
    layer = nn.Linear(2, 1)
    weight, before = layer.weight, read(layer.weight)
    optimizer = optim.SGD(layer.parameters(), lr=1)
    assert layer.to_device(device) is layer
    assert (layer.weight is weight, weight.device) == (True, device)
    layer(minnn.ones(1, 2, device=device)).backward()
    optimizer.step()
    assert_close(weight, before - 1)
    assert layer.toHost().weight.grad.device == "cpu"


@pytest.mark.parametrize(
    "mix",
    [
        operator.add,
        operator.matmul,
        operator.isub,
        operator.lt,
        minnn.mse_loss,
        lambda a, b: a * b.numpy(),
        lambda a, b: b.numpy() * a,
        lambda a, b: minnn.concatenate([a, b]),
        lambda a, b: minnn.where(b > 0, a, a),
        lambda a, b: minnn.relu(a, out=b),
        lambda a, b: a[b.astype("int64")],
        lambda a, b: a.__setitem__(..., b),
        lambda a, b: Tensor(a, device=a.device, requires_grad=True).backward(b),
    ],
)
def test_mixing_devices_raises_and_says_to_keep_the_result(compiled_device, mix):
    with pytest.raises(DeviceError, match=rf"x = x\.to_device\('{compiled_device}'\)"):
        mix(minnn.ones(2, device=compiled_device), minnn.ones(2))


def test_a_numpy_scalar_is_a_number_on_any_device(device):
    x = Tensor([1.0, 2.0], device=device)
    assert values(x * np.float64(2) + np.int32(1)) == [3, 5]
    assert values((x > 1) & np.True_) == values((x > 1) | False) == [False, True]


def test_numpy_refuses_a_device_tensor_and_says_to_call_to_host(compiled_device):
    x = minnn.ones(2, device=compiled_device)
    for convert in (Tensor.numpy, np.asarray):
        with pytest.raises(DeviceError, match=r"to_host\(\)"):
            convert(x)


def test_item_and_printing_read_a_device_tensor_and_count_as_copies(compiled_device):
    x = Tensor([1.5], device=compiled_device)
    x.item()  # any check that an earlier kernel left pending is a copy too
    with Events("copy") as copies:
        assert x.item() == 1.5
        assert repr(x) == f"Tensor([1.5], device='{compiled_device}')"
    assert copies.names == ["to_host", "to_host"]


def test_cuda_either_works_or_raises_and_offers_the_other_devices():
    if "cuda" in minnn.devices():
        assert minnn.ones(1).to_device().device == "cuda"
        return
    for ask in (minnn.ones(1).to_device, nn.Linear(1, 1).to_device):
        with pytest.raises(DeviceError, match=r"(?s)(?=.*cpu)(?=.*sim)"):
            ask()


def test_an_unknown_device_names_the_known_ones():
    with pytest.raises(DeviceError, match="'cpu', 'cuda' or 'sim'"):
        Tensor(1, device="gpu")


# 2. Tensors are values


def step(t):
    t.requires_grad = True
    t.grad = minnn.ones(t.shape, device=t.device)
    optim.SGD([t], lr=1).step()


WRITES = {
    "-=": lambda t: t.__isub__(1),
    "@=": lambda t: t.__imatmul__(t),
    "item": lambda t: t.__setitem__(0, 9),
    "fill": lambda t: t.fill(9),
    "out": lambda t: minnn.exp(t, out=t),
    "step": step,
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_changes_that_one_tensor_and_keeps_its_shape_type_and_device(device, write):
    t = Tensor([[1.0, 2.0], [3.0, 4.0]], device=device)
    others = [t[:], t.T.T, t.reshape(2, 2), t.detach(), t.clone(), t.to_device(device)]
    write(t)
    assert values(t) != [[1, 2], [3, 4]]
    assert (t.shape, t.dtype, t.device) == ((2, 2), "float32", device)
    assert [values(other) for other in others] == [[[1, 2], [3, 4]]] * len(others)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_graph_keeps_the_values_that_its_ops_saw(device, w, write):
    t = Tensor([[5.0, 6.0], [7.0, 8.0]], device=device)
    loss = (w * t).sum()
    write(t)
    loss.backward()
    assert values(w.grad) == [[5, 6], [7, 8]]


def test_a_write_cannot_change_shape_or_kind_and_a_refused_one_changes_nothing(device):
    t = Tensor([1, 2], device=device)
    with pytest.raises(ShapeError, match=r"\+=: shape \(2, 2\) does not fit"):
        t += Tensor([[1], [2]], device=device)
    for fraction in (lambda: t.__itruediv__(2), lambda: t.__setitem__(0, 0.5), lambda: t.fill(0.5)):
        with pytest.raises(TypeError, match="astype"):
            fraction()
    assert (values(t), t.dtype) == ([1, 2], "int64")


@pytest.mark.parametrize("value", [300, [1, 300], np.array([-1, 1])], ids=str)
def test_assigning_numbers_that_the_type_cannot_hold_is_refused(value):
    with pytest.raises(OverflowError, match="do not fit in uint8"):
        minnn.zeros(2, dtype="uint8")[:] = value


def test_a_wider_float_is_stored_in_the_tensors_own_type():
    t = minnn.ones(2)
    t += minnn.ones(2, dtype="float64")
    assert (values(t), t.dtype) == ([2, 2], "float32")


def test_numpy_arrays_are_copied_on_the_way_in_and_out(device):
    source = np.ones(2, "float32")
    t = Tensor(source, device=device)
    host = t.to_host()
    for array in (source, host.numpy(), np.asarray(host)):
        array[0] = 9
    assert values(t) == values(host) == [1, 1]


def test_an_in_place_change_of_a_computed_tensor_is_differentiated_like_the_plain_form(w):
    h = w * 2
    earlier = h * h
    h *= w
    h[0] = 0
    h[1] += w[0]
    minnn.hadamard(h, 3, out=h)
    (h + earlier).sum().backward()
    assert values(w.grad) == [[8 + 3, 16 + 3], [24 + 36, 32 + 48]]


def test_a_plain_tensor_that_takes_in_a_trainable_one_passes_gradients_on(device, w):
    total = minnn.zeros(2, 2, device=device)
    total += w
    total[0] = w[1] * 2
    total.sum().backward()
    assert values(w.grad) == [[0, 0], [3, 3]]


@pytest.mark.parametrize("name", [name for name in WRITES if name != "step"])
def test_a_trainable_leaf_changes_only_under_no_grad_and_keeps_its_gradient(w, name):
    w.sum().backward()
    with pytest.raises(RuntimeError, match="no_grad"):
        WRITES[name](w)
    assert values(w) == [[1, 2], [3, 4]]
    with minnn.no_grad():
        WRITES[name](w)
    assert values(w) != [[1, 2], [3, 4]]
    w.sum().backward()
    assert values(w.grad) == [[2, 2], [2, 2]]


VIEW_WRITES = {
    "w[0][1] = 5": [[1, 5], [3, 4]],
    "w[0][1] += 5": [[1, 7], [3, 4]],
    "w.detach().fill(0)": [[0, 0], [0, 0]],
    "w.T[0] = 5": [[5, 2], [5, 4]],
    "w.reshape(-1)[0] = 5": [[5, 2], [3, 4]],
    "w[0].fill(0)": [[0, 0], [3, 4]],
    "minnn.square(w[0], out=w[0])": [[1, 4], [3, 4]],
    "for row in w: row -= 1": [[0, 1], [2, 3]],
}
AUGMENTED_PIECES = {
    "d = w.detach(); d -= 1": [[0, 1], [2, 3]],
    "d = w.T; d -= 1; d *= 2": [[0, 2], [4, 6]],
    "d = w.reshape(-1); d -= 1": [[0, 1], [2, 3]],
    "row = w[0]; row *= 0": [[0, 0], [3, 4]],
    "row = next(iter(w)); row /= 2": [[0.5, 1], [3, 4]],
    "d = minnn.transpose(w[None], (2, 0, 1))[1:]; d += 10": [[1, 12], [3, 14]],
}


@pytest.mark.parametrize("write", VIEW_WRITES)
def test_a_write_through_a_view_of_plain_data_raises_and_says_what_to_write(device, write):
    w = Tensor([[1.0, 2], [3, 4]], device=device)
    with pytest.raises(RuntimeError, match=r"\[.*\] ?.?= "):
        exec(write, {"w": w, "minnn": minnn})
    assert values(w) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("role", ["weight", "frozen", "gradient", "state"])
@pytest.mark.parametrize(("write", "result"), (VIEW_WRITES | AUGMENTED_PIECES).items())
def test_a_write_to_a_piece_of_a_model_reaches_it(w, role, write, result):
    layer = nn.Layer()
    layer.buffer, w.grad = w.detach().clone(), w.detach()
    frozen = nn.Parameter(w, requires_grad=False)
    source = {"weight": w, "frozen": frozen, "gradient": w.grad, "state": layer.buffer}[role]
    written = layer.state_dict()["buffer"] if role == "state" else source
    with minnn.no_grad():
        exec(write, {"w": written, "minnn": minnn})
    assert values(source) == result


def test_augmented_item_assignment_works(w):
    with minnn.no_grad():
        w[0] += 1
        w[:] *= 2
        w[[1], 0] -= 6
    assert values(w) == [[4, 6], [0, 8]]


# 3. Each piece of mathematics is written once


def test_an_elementwise_formula_is_one_kernel_each_way(compiled_device):
    x = minnn.ones(3, device=compiled_device, requires_grad=True)
    gradient = minnn.ones(3, device=compiled_device)
    with Events("launch") as launches:
        minnn.sigmoid(x).backward(gradient)
    assert launches.names == ["sigmoid_kernel", "sigmoid_backward_kernel"]


def test_all_backends_have_every_primitive():
    from minnn.backends import cpu, cuda, interface, jit

    primitives = {name for name in vars(interface.Backend) if not name.startswith("_")}
    assert set(cpu.__all__) == set(jit.__all__) == set(cuda.__all__) == primitives


def test_backward_copies_no_matrix_to_transpose_it(kernel_device):
    a, b = (minnn.ones(3, 3, device=kernel_device, requires_grad=True) for _ in range(2))
    product, gradient = a @ b.T, minnn.ones(3, 3, device=kernel_device)
    with Events("launch") as launches:
        product.backward(gradient)
    assert launches.names == ["shared_tiles"] * 2


# 4. One flag, the same experiment


def ten_losses(device, seed=0):
    minnn.manual_seed(seed)
    model = nn.Sequential(
        nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2),
        nn.Dropout(0.3), nn.Flatten(), nn.Linear(27, 17), nn.Tanh(), nn.Dropout(), nn.Linear(17, 4),
    ).to_device(device)  # fmt: skip
    x = minnn.normal((70, 1, 6, 6), device=device)
    y = minnn.uniform((70,), 0, 4).astype("int64").to_device(device)
    optimizer, losses = optim.SGD(model.parameters(), lr=0.1, momentum=0.9), []
    for images, labels in minnn.data.batches(x, y, batch_size=7, shuffle=True):
        optimizer.zero_grad()
        loss = minnn.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_ten_steps_from_one_seed_give_the_same_losses_on_every_device(compiled_device):
    losses = ten_losses(compiled_device)
    assert len(losses) == 10
    assert losses == pytest.approx(ten_losses("cpu"), abs=1e-4)
    assert losses != pytest.approx(ten_losses("cpu", seed=1), abs=1e-2)


def test_a_run_repeats_bit_for_bit(device):
    assert ten_losses(device) == ten_losses(device)


# 5. Types do not drift


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        (np.ones(2, "float64"), "float32"),
        (np.ones(2, "float16"), "float32"),
        ([1, 2.5], "float32"),
        (3, "int64"),
        (np.ones(2, "uint8"), "int64"),
        ([True], "bool"),
    ],
    ids=str,
)
def test_default_types(data, dtype):
    assert Tensor(data).dtype == dtype
    assert Tensor(data, requires_grad=True).dtype == "float32"
    assert Tensor(Tensor(data), requires_grad=True).dtype == "float32"


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("float32", "int64", "float32"),
        ("float32", "bool", "float32"),
        ("float32", "float64", "float64"),
        ("int64", "float64", "float64"),
        ("float16", "float16", "float32"),
        ("int32", "int32", "int64"),
        ("int8", "uint8", "int64"),
        ("bool", "bool", "int64"),
    ],
)
def test_arithmetic_is_in_float32_float64_or_int64(device, left, right, result):
    if device != "cpu" and left == "float16":
        with pytest.raises(TypeError, match="float16 stays on the host"):
            Tensor([1], left, device)
        return
    a, b = Tensor([1, 1], left, device), Tensor([1, 1], right, device)
    assert (values(a + b), (a + b).dtype, (b * a).dtype) == ([2, 2], result, result)
    assert (a / b).dtype == ("float32" if result == "int64" else result)


@pytest.mark.parametrize("number", [2, 2.0, True, np.float64(2), np.int8(2)], ids=repr)
def test_no_number_widens_float32(device, number):
    x = minnn.ones(2, device=device)
    assert (x * number).dtype == (number - x).dtype == minnn.maximum(x, number).dtype == "float32"


def test_a_float64_tensor_takes_numbers_and_arrays_at_full_precision():
    x = minnn.ones(1, dtype="float64")
    assert (x * 0.1).item() == (x * [0.1]).item() == (np.array([0.1]) * x).item() == 0.1
    assert values(minnn.concatenate([x, [0.1]])) == [1, 0.1]
    pixel = x.reshape(1, 1, 1, 1)
    assert minnn.conv2d(pixel, pixel, [0.1]).item() == 1.1


def test_a_tensor_made_from_a_tensor_keeps_its_type_on_any_device(device):
    for dtype in ("float64", "uint8"):
        assert Tensor(Tensor([1], dtype), device=device).dtype == dtype


def test_integers_stay_exact(device):
    big = 2**53 + 1
    x = Tensor([[big, -3], [2, 0]], device=device)
    assert values(x * 2 - 1) == [[2 * big - 1, -7], [3, -1]]
    assert (x.sum().item(), x.max().item(), x.min().item()) == (big - 1, big, -3)
    assert values(x[1] ** 3) == [8, 0]
    assert values(x @ x[1]) == [2 * big, 4]
    assert values(x[1] ** -1) == [0.5, np.inf]


def test_a_gradient_has_the_type_of_its_tensor(device):
    narrow = minnn.ones(2, device=device, requires_grad=True)
    wide = minnn.ones(2, dtype="float64", device=device, requires_grad=True)
    (narrow * wide).sum().backward()
    assert (narrow.grad.dtype, wide.grad.dtype) == ("float32", "float64")


# 6. A mistake gets a sentence


def test_our_errors_are_kinds_of_the_built_in_ones():
    assert issubclass(ShapeError, ValueError)
    assert issubclass(DeviceError, RuntimeError)


def test_a_message_names_the_op_what_it_got_and_the_fix_before_anything_runs(compiled_device):
    a, b = minnn.ones(2, 3, device=compiled_device), minnn.ones(2, device=compiled_device)
    with runtime_for(compiled_device).recording() as launches:
        with pytest.raises(ShapeError, match=r"^hadamard: .*\(2, 3\) and \(2,\).*x\[:, None\]"):
            a * b
        with pytest.raises(TypeError, match=r"^where: .*boolean.*float32"):
            minnn.where(a, a, a)
        with pytest.raises(DeviceError, match=r"^subtract: .*'cpu'.*to_device"):
            a - minnn.ones(3)
    assert launches == []
