from types import SimpleNamespace

import numpy as np
from hints import expect, expect_budget, require

import minnn


class Watched:
    """Stands in for a matrix, and notes which of its rows are touched."""

    shape, size, ndim, dtype = (16, 16), 256, 2, np.float32

    def __init__(self):
        self.rows = set()

    def __getitem__(self, index):
        self.rows.add(index[0])
        return 0.0

    def __setitem__(self, index, value):
        self.rows.add(index[0])


def one_thread(x, y):
    """What ``cuda`` looks like to one thread of a lone block."""
    return SimpleNamespace(
        threadIdx=SimpleNamespace(x=x, y=y),
        blockIdx=SimpleNamespace(x=0, y=0),
        blockDim=SimpleNamespace(x=16, y=16),
        gridDim=SimpleNamespace(x=1, y=1),
        grid=lambda _: (x, y),
        gridsize=lambda _: (16, 16),
        shared=SimpleNamespace(array=lambda shape, dtype: np.zeros(shape)),
        syncthreads=lambda: None,
    )


def test_any_shape_within_budget(answer):
    hint = "A tile moves to the mirrored place, and is turned over as well."
    for shape in [(16, 16), (3, 5), (37, 21)]:
        x = minnn.uniform(shape, device="sim")
        expect(answer.transpose(x), x.to_host().T, hint)
    hint = "Each element goes into the tile once and out of it once."
    budget = {"reads": x.size, "writes": x.size}
    expect_budget(answer.transpose, x, kernel="transpose_kernel", **budget, hint=hint)


def test_neighbouring_threads_touch_neighbouring_elements(answer, monkeypatch):
    x = minnn.uniform((16, 16))
    expect(answer.transpose(x.to_device("sim")), x.T, "Get the values right first.")
    # The simulator counts accesses but keeps no addresses, so run the kernel as plain Python.
    for down in range(16):
        out, x = Watched(), Watched()
        for across in range(16):
            monkeypatch.setattr(answer, "cuda", one_thread(across, down))
            answer.transpose_kernel.py_func(out, x)
        require(
            len(x.rows) == len(out.rows) == 1,
            f"A row of threads touches {len(x.rows)} row(s) of x and {len(out.rows)} of out.\n"
            "Hint: A thread should write another element than the one it read. Only in shared "
            "memory may threadIdx.x choose the row.",
        )
