"""A real GPU, through numba-cuda. Everything runs in order on the default stream."""

import os
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.cuda.elementwise import copy_into
from minnn.backends.cuda.language import Cells, cuda
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.base import Launch, Runtime
from minnn.dtypes import DType
from minnn.errors import DeviceError
from minnn.observe import observers

OUT_OF_MEMORY = 2  # CUDA_ERROR_OUT_OF_MEMORY


class Driver(Runtime):
    device = "cuda"
    copy_into = staticmethod(copy_into)

    def _allocate(self, capacity: int, dtype: DType) -> Any:
        try:
            return cuda.device_array(capacity, dtype)
        except cuda.cudadrv.driver.CudaAPIError as error:
            if error.code == OUT_OF_MEMORY:
                raise MemoryError from None
            raise

    def _view(self, array: DeviceArray) -> Any:
        whole, itemsize = array.buffer.memory.handle, array.dtype.itemsize
        start = whole.__cuda_array_interface__["data"][0] + array.offset * itemsize
        description = {
            "version": 3,
            "shape": array.shape,
            "strides": tuple(stride * itemsize for stride in array.strides),
            "typestr": array.dtype.str,
            "data": (start, False),
        }
        return cuda.from_cuda_array_interface(description, owner=whole)

    def _write(self, destination: DeviceArray, source: NDArray[Any]) -> None:
        self.view(destination).copy_to_device(source)

    def _read(self, destination: NDArray[Any], source: DeviceArray) -> None:
        self.view(source).copy_to_host(destination)

    def _run(self, launch: Launch) -> None:
        launch.kernel[launch.grid, launch.block](*self._arguments(launch))

    def synchronize(self) -> None:
        cuda.synchronize()

    def replayer(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """With MINNN_CUDA_GRAPHS=1 the launches become one CUDA graph, started by one call."""
        one_by_one = super().replayer(launches)
        as_graph = os.environ.get("MINNN_CUDA_GRAPHS") == "1"
        stream = cuda.stream() if as_graph else 0
        calls = [(x.kernel[x.grid, x.block, stream], self._arguments(x)) for x in launches]

        def issue() -> None:
            for kernel, arguments in calls:
                kernel(*arguments)

        for launch in launches:  # now, since loading a new kernel in a capture would spoil it
            launch.kernel.compile(tuple(map(launch.kernel.typeof_pyval, self._arguments(launch))))

        run = _captured(issue, stream) if as_graph else issue

        def replay() -> None:
            self._alarm.armed = True
            (one_by_one if observers() else run)()

        return replay


def _captured(issue: Callable[[], None], stream: Any) -> Callable[[], None]:
    """Have the driver note what ``issue`` launches on ``stream``, without running any of it."""
    from cuda.bindings import driver

    def call(function: Any, *arguments: Any) -> Any:
        status, *results = function(*arguments)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise DeviceError(f"{function.__name__} gave {status!r}; unset MINNN_CUDA_GRAPHS")
        return results[0] if results else None

    handle = driver.CUstream(int(getattr(stream.handle, "value", stream.handle)))
    with cuda.defer_cleanup():  # freeing memory in the middle of a capture would spoil it
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        call(driver.cuStreamBeginCapture, handle, mode)
        try:
            issue()
        finally:
            graph = call(driver.cuStreamEndCapture, handle)
    executable = call(driver.cuGraphInstantiate, graph, 0)
    call(driver.cuGraphDestroy, graph)

    def launch_graph() -> None:
        call(driver.cuGraphLaunch, executable, driver.CUstream(0))

    weakref.finalize(launch_graph, driver.cuGraphExecDestroy, executable).atexit = False
    return launch_graph


@cuda.jit
def probe(cell: Cells) -> None:
    """One thread adds 1."""
    cell[0] += 1


def open_runtime() -> Driver:
    """The GPU, once it has run a kernel: a driver can be present and still too old for that."""
    instead = "Meanwhile use 'cpu', or 'sim' to run the same kernels with no GPU"
    if getattr(cuda, "implementation", None) != "NVIDIA" and sys.version_info >= (3, 15):
        raise DeviceError(
            "'cuda' needs numba-cuda, which has no build for Python 3.15 yet. Make an environment "
            'with Python 3.14 (python3.14 -m venv .venv), and in it run pip install ".[cuda13]" '
            f"in the minnn folder. {instead}"
        )
    if getattr(cuda, "implementation", None) != "NVIDIA":
        raise DeviceError(
            "'cuda' needs an NVIDIA GPU and numba-cuda, which is not installed: in the minnn "
            f'folder run pip install ".[cuda13]" (or cuda12, as nvidia-smi says). {instead}'
        )
    if not cuda.is_available():
        raise DeviceError(
            f"'cuda' found no NVIDIA GPU with a driver: check that nvidia-smi shows one. {instead}"
        )
    try:
        # Small networks cannot fill a GPU, and there is nothing to be done about it at each launch.
        cuda.dispatcher.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
        driver = Driver()
        cell = driver.upload(np.array([41], np.int64))
        driver.launch(probe, 1, 1, cell)
        if (answer := driver.download(cell)[0]) != 42:
            raise ValueError(f"41 + 1 came back as {answer}")
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise DeviceError(
            f"'cuda' found a GPU that could not run a kernel ({cause}): update the NVIDIA driver, "
            f"or install the extra, cuda12 or cuda13, that matches nvidia-smi. {instead}"
        ) from error
    return driver
