"""The kernels of Numba's documentation, as Numba ships them with its own tests, run unchanged."""

import ast
import linecache
import math
from pathlib import Path

import numba
import numpy as np
import pytest
from op_table import assert_close

import minnn
from minnn import DeviceError, Tensor
from minnn.backends.cuda.language import cuda


def documented(file, name, **constants):
    """The function ``name``, without the script around it, which needs a GPU of its own."""
    from numba.cuda import random

    path = Path(cuda.__file__).parent / "tests" / "doc_examples" / f"test_{file}.py"
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    source = ast.unparse(next(node for node in nodes if getattr(node, "name", "") == name))
    label = f"<{name}>"
    linecache.cache[label] = (0, None, source.splitlines(keepends=True), label)
    names = {**vars(random), "cuda": cuda, "__name__": "example", **constants}
    exec(compile(source, label, "exec"), names)
    return names[name]


def test_vector_addition(kernel_device):
    a, b, c = (minnn.uniform(1000).astype("float64").to_device(kernel_device) for _ in range(3))
    assert minnn.launch(documented("vecadd", "f"), a, b, c, grid=4, block=256) is None
    assert_close(c, (a + b).to_host().numpy())


def test_the_shared_memory_sum(kernel_device):
    a = minnn.arange(1024, device=kernel_device)
    minnn.launch(
        documented("reduction", "array_sum", nelem=1024, int32=numba.int32), a, grid=1, block=1024
    )
    assert a[0].item() == 523_776


@pytest.mark.parametrize("name", ["matmul", "fast_matmul"])
def test_both_matrix_products(kernel_device, name):
    kernel = documented("matmul", name, TPB=16, float32=numba.float32)
    x, y = np.arange(115).reshape(5, 23), np.ones((23, 7))
    operands = Tensor(x, device=kernel_device), Tensor(y, "float64", kernel_device)
    z = minnn.zeros((5, 7), dtype="float64", device=kernel_device)
    minnn.launch(kernel, *operands, z, grid=(math.ceil(23 / 16),) * 2, block=(16, 16))
    assert_close(z, x @ y)


def test_incrementing_an_array_and_the_atomic_maximum(kernel_device):
    """These two stand only in the manual's text, so they are written here in its manner."""

    @cuda.jit
    def increment(array):
        x, y = cuda.grid(2)
        if x < array.shape[0] and y < array.shape[1]:
            array[x, y] += 1

    @cuda.jit
    def maximum(result, values):
        cuda.atomic.max(result, (0, 1, 2), values[cuda.grid(3)])

    array = minnn.ones((5, 3), device=kernel_device)
    minnn.launch(increment, array, grid=(2, 1), block=(4, 4))
    assert_close(array, np.full((5, 3), 2))
    values = minnn.uniform((4, 4, 4)).astype("float64").to_device(kernel_device)
    result = minnn.zeros((3, 3, 3), dtype="float64", device=kernel_device)
    minnn.launch(maximum, result, values, grid=(2, 2, 2), block=(2, 2, 2))
    assert result[0, 1, 2].item() == values.max().item()


def test_cooperative_groups_are_refused_with_a_reason():
    kernel, x = documented("laplace", "solve_heat_equation"), minnn.ones(8, device="sim")
    with pytest.raises(DeviceError, match=r"no cooperative groups.*launch another"):
        minnn.launch(kernel, x, x + 1, 10, 0.25, grid=2, block=4)


def test_random_states_are_refused_with_a_reason():
    kernel, x = documented("random", "random_3d"), minnn.ones((2, 2, 2), device="sim")
    with pytest.raises(DeviceError, match=r"random states.*minnn\.uniform"):
        minnn.launch(kernel, x, minnn.zeros(8, device="sim"), grid=1, block=1)
