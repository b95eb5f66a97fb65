"""Each rung of the matrix product, whole and split. Small whole numbers make every sum exact."""

import numpy as np
import pytest

from minnn.backends import cuda
from minnn.backends.cuda.matmul import plan


def check(device, rung, a_shape, b_shape, transposed=False):
    rng = np.random.default_rng(0)
    shapes = a_shape, b_shape, b_shape[-1:]
    a, b, bias = (rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes)
    operands = [
        cuda.from_host(x.T.copy(), device).T if transposed else cuda.from_host(x, device)
        for x in (a, b, bias)
    ]
    np.testing.assert_array_equal(cuda.to_host(cuda.matmul(*operands, rung=rung)), a @ b + bias)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("parts", [1, 2, 5])  # three steps: evenly, unevenly, and with idle parts
@pytest.mark.parametrize("each", [1, 4, 8])
def test_every_rung_and_split_crosses_the_edges_of_its_tiles(
    kernel_device, each, parts, transposed
):
    side = 16 * each
    check(kernel_device, (each, parts), (side + 3, 35), (35, side + 21), transposed)


@pytest.mark.parametrize("each", [1, 4, 8])
@pytest.mark.parametrize(
    ("a", "b"),
    [((1, 1), (1, 1)), ((3, 0), (0, 2)), ((16, 16), (16, 16)), ((2, 1, 3, 17), (3, 17, 5))],
)
def test_every_rung_takes_tiny_empty_exact_and_stacked_operands(kernel_device, each, a, b):
    check(kernel_device, (each, 1), a, b)


def test_the_plan_follows_the_shape():
    assert plan(1, 128, 256, 10) == (1, 1)
    assert plan(1, 128, 784, 256) == (4, 6)
    assert plan(1, 4096, 4096, 4096) == (8, 1)
    assert plan(1, 4096, 4096, 4096, itemsize=8) == (4, 1)
