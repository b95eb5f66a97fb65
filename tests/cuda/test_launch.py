"""Kernels as students write them: they run through ``minnn.launch``, or get a clear message."""

import linecache
import math
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from op_table import assert_close

import minnn
from minnn import DeviceError, ShapeError, Tensor, nn, optim
from minnn.backends.cuda.language import cuda

TILE = 4
WEIGHTS = np.array([[1, 2], [3, 4]], np.float32)


def cell(source):
    """Run source as a notebook does, which keeps it in ``linecache`` and in no file."""
    name, names = f"<cell {len(linecache.cache)}>", {"cuda": cuda, "np": np, "TILE": TILE}
    names["threadIdx"] = cuda.threadIdx  # as after `from numba.cuda import threadIdx`
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), names)
    return names["kernel"]


@cuda.jit(device=True)
def scaled(value, by=2):
    return value * by


@cuda.jit(device=True)
def ends(row):
    return scaled(row[0]), scaled(row[len(row) - 1], 3)


def test_closures_annotations_unpacking_and_device_functions(kernel_device):
    def make(shift):
        @cuda.jit
        def kernel(out: np.ndarray, other, x, rate: float) -> None:
            start: int = cuda.grid(1)
            (length,) = x.shape
            pair = numba.cuda.local.array(2, dtype=numba.float32)
            for i in range(start, length, cuda.gridsize(1)):
                [pair[0], pair[1]] = ends(x)
                pair[0], pair[1] = pair[1], pair[0]
                out[i]: float = math.sqrt(x[i]) * rate + shift
                other[i] = pair[0] - pair[1]
                other[i] *= WEIGHTS[1, i % 2]

        return kernel

    x = Tensor([1.0, 4, 9, 16, 25], device=kernel_device)
    out, other = minnn.launch(make(10), x, 0.5, out=[(5,), (5,)], grid=2, block=2)
    assert_close(out, [10.5, 11, 11.5, 12, 12.5])
    assert_close(other, 73 * np.array([3, 4, 3, 4, 3]))


def test_a_notebook_cell_with_an_early_return_and_atomics(kernel_device):
    kernel = cell("""
if True:
    @cuda.jit
    def kernel(out, x):
# a line commented out at the margin
        if cuda.blockIdx.x >= out.shape[0]:
            return
        size = 4
        seen = cuda.shared.array(shape=size, dtype=np.int32)
        t = cuda.threadIdx.x
        if t < size:
            seen[t] = 3
        cuda.syncthreads()
        value = x[cuda.blockIdx.x, t]
        cuda.atomic.add(seen, 0, value)
        cuda.atomic.sub(seen, 1, value)
        cuda.atomic.max(seen, 2, value)
        cuda.atomic.min(seen, 3, value)
        cuda.syncthreads()
        if t >= size:
            return None
        out[cuda.blockIdx.x, t] = seen[t]
""")
    x = Tensor([[1, 2, 3, 4, 5], [9, 8, 7, 6, 5]], "int32", kernel_device)
    result = minnn.launch(kernel, x, out=(2, 4), grid=3, block=5)
    assert_close(result, [[18, -12, 5, 1], [38, -32, 9, 3]])


@cuda.jit
def tiled(out, a, b):
    a_tile = cuda.shared.array((TILE, TILE), numba.float32)
    b_tile = cuda.shared.array((TILE, TILE), dtype=b.dtype)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = 0.0
    for k in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, k + x] if row < a.shape[0] and k + x < a.shape[1] else 0
        b_tile[y, x] = b[k + y, column] if k + y < b.shape[0] and column < b.shape[1] else 0
        cuda.syncthreads()
        for i in range(TILE):
            total += a_tile[y, i] * b_tile[i, x]
        cuda.syncthreads()
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = total


def losses(device):
    minnn.manual_seed(0)
    x, y = minnn.normal((24, 5)).to_device(device), Tensor(np.arange(24) % 3, device=device)
    model = nn.Sequential(nn.Linear(5, 7), nn.ReLU(), nn.Linear(7, 3))
    model.to_device(device)
    optimizer = optim.SGD(model.parameters(), 0.3)
    options = {"epochs": 2, "batch_size": 6, "progress": False}
    return minnn.fit(model, x, y, loss=minnn.cross_entropy, optimizer=optimizer, **options).loss


def test_a_students_matmul_does_all_the_products_of_training(kernel_device):
    products = []

    def product(a, b):
        products.append((*a.shape, b.shape[1]))
        grid = math.ceil(b.shape[1] / TILE), math.ceil(a.shape[0] / TILE)
        return minnn.launch(tiled, a, b, out=(len(a), b.shape[1]), grid=grid, block=(TILE, TILE))

    with minnn.use_matmul(product):
        theirs = losses(kernel_device)
    assert len(products) == 8 * 5  # two forward, two for the weights, one for the hidden layer
    np.testing.assert_allclose(theirs, losses("cpu"), rtol=1e-5)


def test_a_product_of_the_wrong_shape_is_refused_and_the_hook_ends():
    a = minnn.ones((2, 3))
    with (
        pytest.raises(ShapeError, match=r"\(2, 2\), got \(2, 3\)"),
        minnn.use_matmul(lambda a, b: a),
    ):
        a @ a.T
    assert_close(a @ a.T, np.full((2, 2), 3))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("out[threadIdx.x] = 0", r"write cuda\.threadIdx"),
        ("out[0:2] = 0", "no slices"),
        ("return x[0, 0]", "returns nothing"),
        ("out[0] = cuda.shfl_down_sync(-1, 1, 1)", "does not have cuda.shfl_down_sync"),
        ("cuda.atomic.add(out, 1)", r"write cuda.atomic.add\(array, index, value\)"),
        ("tile = cuda.shared.array(0, out.dtype)", "constant shape above 0"),
        ("tile = cuda.shared.array(x.shape[0], out.dtype)", "constant shape"),
        ("tile = cuda.shared.array(cuda.blockDim.x, out.dtype)", "constant shape"),
        ("tile = cuda.shared.array((TILE, TILE + 1), out.dtype)", "outside the kernel"),
        ("n = TILE + 1; tile = cuda.local.array(n, out.dtype)", "constant shape"),
        ("tile = cuda.shared.array(4)", "and a dtype"),
        ("out[0] = x[0][1]", r"2 integer\(s\), all in one \[ \]"),
        ("out[0] = x[0, 1 / 2]", r"2 integer\(s\)"),
        ("out[0] = x[0, 0] + (1, 2)", r"add\(float32, "),
    ],
)
def test_what_the_simulator_cannot_run_is_refused_with_its_line(line, message):
    kernel = cell(f"@cuda.jit\ndef kernel(out, x):\n    {line}\n")
    with pytest.raises(DeviceError, match=message) as refusal:
        minnn.launch(kernel, minnn.ones((2, 2), device="sim"), out=2, grid=1, block=1)
    assert line in str(refusal.value)
    assert len(str(refusal.value)) < 400


def test_an_unknown_name_is_named():
    kernel = cell("@cuda.jit\ndef kernel(out):\n    out[0] = missing\n")
    with pytest.raises(DeviceError, match=r"does not compile: .*'missing'"):
        minnn.launch(kernel, out=1, grid=1, block=1, device="sim")


def test_a_barrier_in_a_device_function_is_refused():
    @cuda.jit(device=True)
    def wait():
        cuda.syncthreads()

    @cuda.jit
    def kernel(out):
        wait()

    with pytest.raises(DeviceError, match="in the kernel's own body"):
        minnn.launch(kernel, out=1, grid=1, block=1, device="sim")


def test_a_kernel_without_source_is_refused():
    names = {"cuda": cuda}
    exec("@cuda.jit\ndef kernel(out): out[0] = 1", names)
    with pytest.raises(DeviceError, match="in a file or a notebook cell"):
        minnn.launch(names["kernel"], out=1, grid=1, block=1, device="sim")


def test_a_wrong_call_says_what_to_change(kernel_device):
    x, sizes = minnn.ones((2, 2), device=kernel_device), {"out": (2, 2), "block": (TILE, TILE)}
    with pytest.raises(TypeError, match=r"put @cuda\.jit above"):
        minnn.launch(tiled.py_func, x, x, grid=1, **sizes)
    with pytest.raises(TypeError, match="tiled takes 3 arguments"):
        minnn.launch(tiled, x, grid=1, **sizes)
    with pytest.raises(DeviceError, match="round the division up"):
        minnn.launch(tiled, x, x, grid=2 // TILE, **sizes)
    with pytest.raises(DeviceError, match="to_device"):
        minnn.launch(tiled, x.to_host(), x.to_host(), grid=1, **sizes)


def test_your_product_may_use_minnns_and_serves_the_graph_that_it_helped_to_build():
    w = minnn.ones((2, 3), requires_grad=True)
    with minnn.use_matmul(lambda a, b: 10 * (a @ b)):
        y = minnn.ones((1, 2)) @ w
    y.sum().backward()
    assert_close(y, np.full((1, 3), 20))
    assert_close(w.grad, np.full((2, 3), 10))


def test_of_two_nested_products_the_inner_one_serves():
    a = minnn.ones((1, 1))
    with minnn.use_matmul(lambda a, b: a + 1):
        with minnn.use_matmul(lambda a, b: a + 2):
            assert (a @ a).item() == 3
        assert (a @ a).item() == 2


@cuda.jit
def add_to(total, x, factor):
    i = cuda.grid(1)
    total[i] += scaled(x[i], factor)


def test_without_out_a_tensor_takes_what_the_kernel_left_and_its_copies_do_not(kernel_device):
    total = Tensor([1.0, 2, 3], device=kernel_device)
    earlier, x = total.detach(), minnn.ones(3, device=kernel_device, requires_grad=True)
    minnn.launch(add_to, total, x, 0.5, grid=1, block=3)
    assert_close(total, [1.5, 2.5, 3.5])
    assert_close(earlier, [1, 2, 3])


def test_one_tensor_passed_twice_is_one_array_and_two_tensors_are_two():
    @cuda.jit
    def kernel(first, second):
        first[0] += 1
        second[0] += 10

    x = minnn.zeros(1, device="sim")
    minnn.launch(kernel, x, x, grid=1, block=1)
    twin = x.clone()
    minnn.launch(kernel, x, twin, grid=1, block=1)
    assert (x.item(), twin.item()) == (12, 21)


def test_a_kernel_may_write_a_weight_only_under_no_grad():
    weight, x = minnn.ones(3, device="sim", requires_grad=True), minnn.ones(3, device="sim")
    for tensor in (weight, 2 * weight):
        with pytest.raises(RuntimeError, match="no_grad"):
            minnn.launch(add_to, tensor, x, 0.5, grid=1, block=3)
    with minnn.no_grad():
        minnn.launch(add_to, weight, x, 0.5, grid=1, block=3)
    assert weight.requires_grad
    assert_close(weight, [1.5] * 3)


def test_a_changed_global_takes_effect(kernel_device):
    kernel = cell("""
import types
settings = types.ModuleType("settings")
GAIN, settings.SHIFT, TABLE = 2, 10, np.array([100.0])

@cuda.jit(device=True)
def gained(value):
    return GAIN * value

@cuda.jit
def kernel(out):
    tile = cuda.shared.array(TILE, out.dtype)
    out[0] = gained(len(tile)) + settings.SHIFT + TABLE[0]
""")
    names = kernel.py_func.__globals__

    def result():
        return minnn.launch(kernel, out=1, grid=1, block=1, device=kernel_device).item()

    assert result() == 118
    names["GAIN"] = 3
    assert result() == 122
    names["TILE"], names["settings"].SHIFT, names["TABLE"][0] = 5, 20, 200
    assert result() == 235


@cuda.jit
def edge_cases(small, wide, real, x):
    i = cuda.grid(1)
    small[i], wide[i, 0], wide[i, 1] = x[i], int(x[i]), numba.int32(x[i])
    real[i, 0], real[i, 1] = max(x[i], 1), max(x[i], real.dtype.type(1))
    real[i, 2], real[i, 3] = min(1.0, x[i]), min(x[i], 2.0)


def test_conversions_saturate_and_max_ignores_nan_as_on_a_gpu(kernel_device):
    x = Tensor([1e30, -1e30, math.nan, 300], device=kernel_device)
    small, wide, real = (
        minnn.zeros(shape, dtype=dtype, device=kernel_device)
        for shape, dtype in [(4, "uint8"), ((4, 2), "int64"), ((4, 4), "float32")]
    )
    minnn.launch(edge_cases, small, wide, real, x, grid=1, block=4)
    assert small.to_host().numpy().tolist() == [255, 0, 0, 300 - 256]
    assert wide.to_host().numpy().tolist() == [
        [2**63 - 1, 2**31 - 1], [-(2**63), -(2**31)], [-(2**63), 0], [300, 300],
    ]  # fmt: skip
    np.testing.assert_array_equal(real[2].to_host().numpy(), [math.nan, 1, 1, 2])


def test_the_simulator_works_where_numbas_own_is_switched_on(tmp_path):
    script = tmp_path / "course.py"
    script.write_text("""
import minnn
from numba import cuda

@cuda.jit
def double(x):
    x[cuda.grid(1)] *= 2

x = minnn.ones(3, device="sim")
with minnn.profile():
    minnn.launch(double, x, grid=1, block=3)
print(x.sum().item(), "cuda" in minnn.devices())
""")
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert run.stdout == "6.0 False\n", run.stderr


@pytest.mark.filterwarnings("ignore:Grid size")
def test_numbas_own_way_to_launch_points_to_minnns(device):
    x = minnn.ones(3, device=device)
    with pytest.raises(TypeError, match=r"minnn\.launch\(kernel, x, grid=grid, block=block\)"):
        add_to[1, 3](x, x, 2)


def test_a_kernel_is_refused_on_jit():
    x = minnn.Tensor([1.0], device="jit")
    with pytest.raises(DeviceError, match="kernels run on 'cuda' or 'sim'"):
        minnn.launch(add_to, x, x, 2, grid=1, block=1)
