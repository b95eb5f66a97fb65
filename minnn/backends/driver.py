"""A real GPU. numba-cuda compiles the kernels and owns the memory, and NVIDIA's driver runs them.

Everything runs in order on the default stream. A small kernel takes less time than Numba's own
launch would, so this file hands the driver each kernel's arguments itself.
"""

import ctypes
import os
import struct
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from minnn.backends.cuda.elementwise import copy_into
from minnn.backends.cuda.language import Cells, cuda
from minnn.backends.cuda.source import fingerprint, may_write
from minnn.backends.runtime.array import DeviceArray, merge_axes
from minnn.backends.runtime.base import Launch, Runtime
from minnn.backends.runtime.cache import cached
from minnn.dtypes import DType
from minnn.errors import DeviceError
from minnn.observe import observers, watched

OUT_OF_MEMORY, NO_CONTEXT = 2, 201  # two of CUDA's error codes

#: An argument's type for the compiler, and its parameters, each in a word of 8 bytes.
type Packed = tuple[Any, bytes]


@cache
def _function(name: str) -> Any:
    from cuda.bindings import driver

    return getattr(driver, name)


def call(name: str, *arguments: Any) -> Any:
    """Call a function of NVIDIA's driver, and return its result if it has one."""
    answer = _function(name)(*arguments)
    if answer[0] == NO_CONTEXT:  # this Python thread has not used the GPU before
        cuda.current_context()
        answer = _function(name)(*arguments)
    if answer[0]:
        raise DeviceError(f"NVIDIA's driver answered {name} with {answer[0].name}")
    return answer[-1]


def type_of(array: DeviceArray) -> tuple[DType, int, str]:
    """Numba compiles a kernel anew for row-major (C), column-major (F) and any other strides."""
    for layout, x in ("C", array), ("F", array.T):
        if 0 not in x.strides and merge_axes(x.shape, [x.strides])[1] == [[1]]:
            return array.dtype, array.ndim, layout
    return array.dtype, array.ndim, "A"


def compile_kernel(kernel: Any, kinds: tuple[Any, ...]) -> bytes:
    """The kernel's name in its machine code, a zero byte, and that code."""
    compiled = kernel.compile(tuple(map(numba_type, kinds)))
    if compiled.cooperative:
        raise DeviceError("launch has no cooperative groups: end the kernel, and launch another")
    return b"\0".join([compiled.entry_name.encode(), compiled.library.get_cubin().code])


def numba_type(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return numba.types.Array(numba.from_dtype(kind[0]), *kind[1:])
    return numba.from_dtype(kind)


class Loaded:
    """A kernel on the GPU, for one list of argument types, with room for its parameters."""

    def __init__(self, kernel: Any, kinds: tuple[Any, ...], size: int) -> None:
        if hasattr(kernel, "is_users"):  # it may depend on more than can be read from its source
            image = compile_kernel(kernel, kinds)
        else:
            gpu = cuda.get_current_device().compute_capability, cuda.runtime.get_version()
            versions = numba.__version__, sys.modules["numba_cuda"].__version__, np.__version__
            settings = sorted(each for each in os.environ.items() if each[0].startswith("NUMBA"))
            key = repr((fingerprint(kernel), kinds, gpu, versions, settings))
            image = cached(key, lambda: compile_kernel(kernel, kinds))
        name, _, code = image.partition(b"\0")
        self.function = call("cuModuleGetFunction", call("cuModuleLoadData", code), name)
        self.words = ctypes.create_string_buffer(size)
        self.pointers = ctypes.addressof(self.words) + np.arange(0, size, 8)
        self.address, self.lock = self.pointers.ctypes.data, threading.Lock()

    def start(self, sizes: tuple[int, ...], words: bytes, stream: Any = 0) -> None:
        with self.lock:
            self.words.raw = words
            call("cuLaunchKernel", self.function, *sizes, 0, stream, self.address, 0)


class Driver(Runtime):
    device = "cuda"
    copy_into = staticmethod(copy_into)

    def __init__(self) -> None:
        super().__init__()
        self._loaded: dict[Any, Loaded] = {}

    def _allocate(self, capacity: int, dtype: DType) -> tuple[Any, int]:
        try:
            memory = cuda.device_array(capacity, dtype)
        except cuda.cudadrv.driver.CudaAPIError as error:
            if error.code == OUT_OF_MEMORY:
                raise MemoryError from None
            raise
        return memory, memory.__cuda_array_interface__["data"][0]

    def _view(self, array: DeviceArray) -> Packed:
        """Numba passes an array as two unused words, its size and itemsize, and then its layout."""
        itemsize = array.dtype.itemsize
        strides = [stride * itemsize for stride in array.strides]
        words = 0, 0, array.size, itemsize, _address(array), *array.shape, *strides
        return type_of(array), struct.pack(f"{len(words)}q", *words)

    def _write(self, destination: DeviceArray, source: NDArray[Any]) -> None:
        call("cuMemcpyHtoD", _address(destination), source.ctypes.data, source.nbytes)

    def _read(self, destination: NDArray[Any], source: DeviceArray) -> None:
        call("cuMemcpyDtoH", destination.ctypes.data, _address(source), destination.nbytes)

    def synchronize(self) -> None:
        call("cuCtxSynchronize")

    def _prepared(self, launch: Launch) -> tuple[Loaded, tuple[int, ...], bytes]:
        """The compiled kernel, the sizes of the grid and the block, and the parameters."""
        packed = [self.view(x) if type(x) is DeviceArray else _number(x) for x in launch.arguments]
        key = launch.kernel, tuple([kind for kind, _ in packed])
        words = b"".join([part for _, part in packed])
        if (loaded := self._loaded.get(key)) is None:
            loaded = self._loaded[key] = watched("compile", launch.name, Loaded)(*key, len(words))
        return loaded, launch.grid + launch.block, words

    def _run(self, launch: Launch) -> None:
        Loaded.start(*self._prepared(launch))

    def replayer(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """The launches become one *CUDA graph*, which a single call starts."""
        one_by_one, steps = super().replayer(launches), list(map(self._prepared, launches))
        run: Callable[[], None] | None = None

        def issue(stream: Any = 0) -> None:
            for kernel, sizes, words in steps:
                kernel.start(sizes, words, stream)

        def replay() -> None:
            nonlocal run
            self._alarm.armed = True
            if observers():
                one_by_one()
            elif run is None:
                run = self._first_replay(launches, issue)
            else:
                run()

        return replay

    def _first_replay(self, launches: Sequence[Launch], issue: Any) -> Any:
        """Replay once without a graph and once with it, and return the graph if the two agree."""
        if os.environ.get("MINNN_CUDA_GRAPHS") == "0":
            issue()
            return issue
        written = {
            x.buffer: x.whole_buffer()
            for launch in launches
            for x, is_written in zip(
                launch.arguments, may_write(launch.kernel.py_func), strict=True
            )
            if is_written and isinstance(x, DeviceArray)
        }.values()

        def contents() -> list[bytes]:
            return [self.peek(array).tobytes() for array in written]

        def restore(saved: list[bytes]) -> None:
            for array, values in zip(written, saved, strict=True):
                self.upload(np.frombuffer(values, array.dtype), into=array)

        before = contents()
        issue()
        expected = contents()
        try:
            graph = _captured(issue)
            restore(before)
            graph()
            if contents() == expected:
                return graph
            problem = "its results differed from those of the launches themselves"
        except DeviceError as refusal:
            problem = str(refusal)
        restore(expected)
        warnings.warn(f"going on without a CUDA graph, which is slower: {problem}", stacklevel=2)
        return issue


def _address(array: DeviceArray) -> int:
    return int(array.buffer.memory.handle[1] + array.offset * array.dtype.itemsize)


def _number(x: np.generic) -> Packed:
    return x.dtype, x.data.tobytes().ljust(8, b"\0")


def _captured(issue: Callable[[Any], None]) -> Callable[[], None]:
    """Have the driver note what ``issue`` launches on a stream, without running any of it."""
    stream = call("cuStreamCreate", 1)  # one that does not wait for the default stream
    try:
        with cuda.defer_cleanup():  # freeing memory in the middle of a capture would spoil it
            mode = _function("CUstreamCaptureMode").CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            call("cuStreamBeginCapture", stream, mode)
            try:
                issue(stream)
            finally:
                graph = call("cuStreamEndCapture", stream)
    finally:
        call("cuStreamDestroy", stream)
    executable = call("cuGraphInstantiate", graph, 0)
    call("cuGraphDestroy", graph)

    def launch_graph() -> None:
        call("cuGraphLaunch", executable, 0)

    weakref.finalize(launch_graph, _function("cuGraphExecDestroy"), executable).atexit = False
    return launch_graph


@cuda.jit
def probe(cell: Cells) -> None:
    """One thread adds 1."""
    cell[0] += 1


def open_runtime() -> Driver:
    """The GPU, once it has run a kernel: a driver can be present and still too old for that."""
    if problem := _missing():
        raise DeviceError(f"'cuda' {problem}. {INSTEAD}")
    try:
        driver = Driver()
        cell = driver.upload(np.array([41], np.int64))
        driver.launch(probe, 1, 1, cell)
        if (answer := driver.download(cell)[0]) != 42:
            raise ValueError(f"41 + 1 came back as {answer}")
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise DeviceError(
            f"'cuda' found a GPU that could not run a kernel ({cause}): update the NVIDIA driver, "
            f"or install the other extra. {WHICH_EXTRA}. {INSTEAD}"
        ) from error
    return driver


INSTEAD = "Meanwhile use 'cpu', or 'sim' to run the same kernels with no GPU"
WHICH_EXTRA = (
    "cuda13 needs a GPU of compute capability 7.5 or more and a driver for which nvidia-smi shows "
    "CUDA 13; anything older needs cuda12"
)


def _missing() -> str | None:
    install = 'run pip install ".[cuda13]" in the minnn folder'
    if getattr(cuda, "implementation", None) != "NVIDIA" and sys.version_info >= (3, 15):
        return (
            "needs numba-cuda, which has no build for Python 3.15 yet. Make an environment with "
            f"Python 3.14 (python3.14 -m venv .venv), and in it {install}"
        )
    if getattr(cuda, "implementation", None) != "NVIDIA":
        return (
            f"needs an NVIDIA GPU and numba-cuda, which is not installed: {install}. {WHICH_EXTRA}"
        )
    if numba.config.ENABLE_CUDASIM:
        return "is switched off by NUMBA_ENABLE_CUDASIM: unset that variable"
    if not cuda.is_available():
        return "found no NVIDIA GPU with a driver: check that nvidia-smi shows one"
    return None
