"""A second opinion on the kernels that have barriers, from Numba's own simulator.

It runs their source unchanged, in Python threads, and shares no code with "sim". It has to be
chosen before Numba is imported, so the test runs this file as a script.
"""

import os
import subprocess
import sys

import numpy as np

from minnn.backends import cpu, cuda
from minnn.backends.cuda import language, tiles
from minnn.backends.interface import Window
from minnn.backends.simulator.device import Simulator


class RunningKernel:
    """Stands in for ``cuda``. Numba swaps that global at each call of a device function and swaps
    it back afterwards, while other threads may still be inside."""

    def __getattr__(self, name):
        from numba.cuda.simulator.kernel import _get_kernel_context

        return getattr(_get_kernel_context() or language.cuda, name)


class NumbasSimulator(Simulator):
    def _run(self, launch):
        arguments = self._arguments(launch)
        launch.kernel[launch.grid, launch.block](
            *(x.data if isinstance(x, tuple) else x for x in arguments)
        )
        arguments[0].marks[...] = 1
        print(launch.kernel.py_func.__name__)


def compare_with_numpy():
    tiles.cuda = RunningKernel()  # the module with such functions and no kernel of its own
    runtime, rng = NumbasSimulator(), np.random.default_rng(0)

    def check(on_device, on_host, *shapes):
        arrays = [rng.standard_normal(shape, np.float32) for shape in shapes]
        result = runtime.download(on_device(*map(runtime.upload, arrays)))
        np.testing.assert_allclose(result, on_host(*arrays), rtol=1e-4, atol=1e-5)

    for rung in [(1, 2), (4, 1)]:
        shapes = (13, 19), (19, 7), 7
        check(lambda *x, rung=rung: cuda.matmul(*x, rung=rung), cpu.matmul, *shapes)
    window = Window((3, 2), stride=(1, 2))
    check(
        lambda *x: cuda.CONVOLUTIONS["implicit_gemm"].convolve(*x, window),
        lambda *x: cpu.CONVOLUTIONS["direct"].convolve(*x, window),
        (2, 3, 5, 6), (5, 3, 3, 2), 5,
    )  # fmt: skip
    check(lambda x: cuda.reduce(np.add, x, (0,)), lambda x: x.sum(keepdims=True), 301)
    check(lambda x: cuda.softmax(x, 0, -2, False), lambda x: cpu.softmax(x, 0, -2, False), 301)


def test_numbas_simulator_agrees_with_numpy():
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    run = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True, timeout=600
    )
    assert run.returncode == 0, run.stderr
    assert set(run.stdout.split()) == {
        "shared_tiles", "register_tiles", "implicit_product",
        "reduce_by_thread", "reduce_by_block", "softmax_by_block",
    }  # fmt: skip


if __name__ == "__main__":
    compare_with_numpy()
