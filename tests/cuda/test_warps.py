"""Sectors, bank conflicts and the estimate, against counts worked out by hand."""

import numpy as np
import pytest

import minnn
from minnn import DeviceError
from minnn.backends import cuda as backend
from minnn.backends.cuda.language import cuda
from minnn.backends.simulator import warps


def counted(kernel, *arguments, **sizes):
    with minnn.profile() as p:
        minnn.launch(kernel, *arguments, **sizes)
    return p.kernels[kernel.py_func.__name__]


@cuda.jit
def strided(x, start, stride, visits):
    i = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    for visit in range(visits):
        if i >= visit % 32:
            _ = x[start + i * stride]


@pytest.mark.parametrize(
    ("dtype", "start", "stride", "block", "sectors"),
    [
        ("float32", 0, 1, 32, 4), ("float32", 1, 1, 32, 5), ("float32", 0, 0, 32, 1),
        ("float32", 0, 2, 32, 8), ("float32", 0, 8, 32, 32), ("float32", 31, -1, 32, 4),
        ("float32", 0, 1, (16, 4), 8), ("float32", 0, 0, 33, 2), ("float64", 0, 1, 32, 8),
    ],
)  # fmt: skip
def test_sectors_of_one_request(dtype, start, stride, block, sectors):
    x = minnn.ones(300, dtype=dtype, device="sim")
    row = counted(strided, x, start, stride, 1, grid=3, block=block)
    assert (row.sectors, row.passes, row.bank_conflicts) == (3 * sectors, 0, 0)


def test_each_visit_to_a_place_is_a_request_of_its_own():
    x = minnn.ones(300, device="sim")
    assert counted(strided, x, 0, 8, 3, grid=1, block=32).sectors == 32 + 31 + 30


@cuda.jit
def banked(out, stride, group):
    tile = cuda.shared.array(1100, out.dtype)
    i = cuda.threadIdx.x
    if i % group == 0:
        tile[i // group * stride] = 1
    cuda.syncthreads()
    out[i] = tile[i // group * stride]


@pytest.mark.parametrize(
    ("stride", "group", "passes"),
    [(1, 1, 1), (2, 1, 2), (32, 1, 32), (33, 1, 1), (1, 32, 1), (32, 8, 4), (12, 1, 4)],
)
def test_passes_and_conflicts_of_a_write_and_a_read(stride, group, passes):
    row = counted(banked, stride, group, out=32, grid=1, block=32, device="sim")
    assert (row.passes, row.bank_conflicts, row.sectors) == (2 * passes, 2 * (passes - 1), 4)


def test_nested_profiles_agree_and_nothing_is_counted_outside_one(monkeypatch):
    x = minnn.ones(300, device="sim")
    with minnn.profile() as outer:
        inner = counted(strided, x, 0, 1, 1, grid=1, block=32)
    assert outer.kernels["strided"] == inner
    assert "sectors  shared passes  bank conflicts" in repr(outer)
    monkeypatch.setattr(warps, "_counter", None)
    minnn.launch(strided, x, 0, 1, 1, grid=1, block=32)


def test_a_warp_with_too_many_requests_is_refused():
    x = minnn.ones(300, device="sim")
    with pytest.raises(DeviceError, match="at most 1,048,576 requests"):
        counted(strided, x, 0, 1, 2**20 + 1, grid=1, block=(32, 1))


@cuda.jit
def plain_product(out, a, b, along_rows):
    row, column = cuda.grid(2)
    if along_rows:
        row, column = column, row
    total = out.dtype.type(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, column]
    out[row, column] = total


def test_the_estimates_follow_the_published_ladder():
    """GFLOP/s of Simon Boehm's SGEMM_CUDA on an RTX A6000, at size 4096."""
    published, n = [309, 1987, 2980, 15_972, 15_972], 128
    x = minnn.ones((n, n), device="sim")
    sizes = {"out": (n, n), "grid": (n // 32, n // 8), "block": (32, 8)}
    rows = [counted(plain_product, x, x, along_rows, **sizes) for along_rows in (0, 1)]
    for each in (1, 4, 8):
        with minnn.profile() as p:
            backend.matmul(x._array, x._array, rung=(each, 1))
        rows += p.kernels.values()
    estimates = [row.estimate(2 * n**3, "RTX A6000").gigaflops for row in rows]
    assert estimates == sorted(estimates)
    assert np.all(np.abs(np.log(np.divide(estimates, published))) < np.log(3)), estimates


def test_an_estimate_says_what_it_is_and_stays_under_the_peak():
    row = counted(strided, minnn.ones(32, device="sim"), 0, 1, 1, grid=1, block=32)
    assert row.estimate(64, "T4").gigaflops == pytest.approx(64 / 4 * 40 * 1.59)
    assert repr(row.estimate(1e9)) == (
        "an estimate from counts, not a measurement: about 39,000 GFLOP/s on the RTX A6000, "
        "limited by arithmetic"
    )
    with pytest.raises(ValueError, match=r"choose from .*'T4'"):
        row.estimate(64, "T5")
    with pytest.raises(ValueError, match="positive"):
        row.estimate(0)


def test_the_drawing_shows_each_thread_in_its_sector_or_pass():
    from matplotlib import pyplot

    row = counted(banked, 2, 1, out=32, grid=1, block=32, device="sim")
    write, _, store = sorted(minnn.plot.warp(row).axes, key=lambda ax: ax.get_title("left"))[::-1]
    assert write.get_title("left").endswith(": 2 passes")
    assert {text.get_text(): text.get_position() for text in write.texts}["17"] == (2.5, 1.5)
    assert store.get_title("left").startswith("out[i], line ")
    assert {text.get_text(): text.get_position() for text in store.texts}["17"] == (2.5, 1.5)
    assert len(minnn.plot.warp(row, containing="out").axes) == 1
    with pytest.raises(ValueError, match="found 0"):
        minnn.plot.warp(row, containing="nowhere")
    pyplot.close("all")
