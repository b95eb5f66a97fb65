"""Where the numbers are computed: ``cpu`` is NumPy, ``cuda`` our kernels (real or simulated)."""

from minnn.backends import cpu
from minnn.backends.interface import Backend
from minnn.backends.runtime import RUNTIMES, Runtime
from minnn.errors import DeviceError

DEVICES = ("cpu", "sim", "cuda")

_opened: dict[str, Backend] = {"cpu": cpu}


def backend_for(device: str) -> Backend:
    """The backend of a device. numba is imported only when a kernel is first needed."""
    try:
        return _opened[device]
    except KeyError, TypeError:
        pass
    if not isinstance(device, str) or device not in DEVICES:
        raise DeviceError(f"there is no device {device!r}: choose 'cpu', 'cuda' or 'sim'")
    from minnn.backends import cuda

    runtime_for(device)  # raises, with the reason, if there is no GPU
    _opened[device] = cuda
    return cuda


def runtime_for(device: str) -> Runtime:
    """The one runtime of ``"cuda"`` or ``"sim"``. Raises DeviceError if there is no working GPU."""
    if device not in RUNTIMES:
        if device == "sim":
            from minnn.backends.simulator.device import Simulator

            RUNTIMES[device] = Simulator()
        else:
            from minnn.backends.driver import open_driver

            RUNTIMES[device] = open_driver()
    return RUNTIMES[device]


def devices() -> list[str]:
    """The devices that work here: ``"cpu"``, ``"sim"``, and ``"cuda"`` if a GPU ran a kernel."""
    try:
        backend_for("cuda")
    except DeviceError:
        return ["cpu", "sim"]
    return list(DEVICES)


def synchronize() -> None:
    """Wait until the GPU has finished what it was given. Do this before reading a clock."""
    for device, backend in _opened.items():
        backend.synchronize(device)
