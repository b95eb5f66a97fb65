"""What kernels run on: a real GPU's driver, or the simulator."""

from __future__ import annotations

from functools import cache

from minnn.backends.cuda.runtime.base import Runtime


@cache
def runtime_for(device: str) -> Runtime:
    """The one runtime of ``"cuda"`` or ``"sim"``. Raises DeviceError if there is no working GPU."""
    if device == "sim":
        from minnn.backends.cuda.runtime.simulator import Simulator

        return Simulator()
    from minnn.backends.cuda.runtime.driver import open_driver

    return open_driver()
