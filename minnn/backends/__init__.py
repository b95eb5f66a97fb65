"""Where the numbers are computed. Each device has a *backend*, which ``interface.py`` describes.

The *host* is Python's own memory, which ``"cpu"`` computes in. The other devices keep their arrays
apart from it, and compute with *kernels*, which are compiled functions.
"""

import functools
import importlib
import threading

from minnn.backends import cpu
from minnn.backends.interface import Backend
from minnn.backends.runtime import RUNTIMES, Runtime
from minnn.errors import DeviceError

DEVICES = ("cpu", "jit", "sim", "cuda")

#: For each compiled device, the module of its kernels and that of the runtime that runs them.
_MODULES = {
    "jit": ("jit", "jit.device"),
    "sim": ("cuda", "simulator.device"),
    "cuda": ("cuda", "driver"),
}
_opening = threading.RLock()


def backend_for(device: str) -> Backend:
    """The backend of a device. numba is imported only when a compiled device is first used."""
    if device not in DEVICES:
        raise DeviceError(f"there is no device {device!r}: choose 'jit', 'cpu', 'cuda' or 'sim'")
    return cpu if device == "cpu" else _compiled_backend(device)


@functools.cache
def _compiled_backend(device: str) -> Backend:
    runtime_for(device)
    return importlib.import_module(f"minnn.backends.{_MODULES[device][0]}")


def runtime_for(device: str) -> Runtime:
    """The one runtime of a compiled device. Raises DeviceError if that device does not work."""
    with _opening:
        if device not in RUNTIMES:
            module = importlib.import_module(f"minnn.backends.{_MODULES[device][1]}")
            RUNTIMES[device] = module.open_runtime()
    return RUNTIMES[device]


def devices() -> list[str]:
    """The devices that work here. ``"cuda"`` is among them if a GPU has run a kernel."""
    try:
        backend_for("cuda")
    except DeviceError:
        return [device for device in DEVICES if device != "cuda"]
    return list(DEVICES)


def synchronize() -> None:
    """Wait until the GPU has finished what it was given. Do this before reading a clock."""
    for runtime in list(RUNTIMES.values()):
        runtime.synchronize()
