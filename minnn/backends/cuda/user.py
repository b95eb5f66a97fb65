"""Running a kernel that is not ours."""

from typing import Any

import numpy as np

from minnn.backends.interface import Shape
from minnn.backends.runtime import RUNTIMES
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.common import astype
from minnn.errors import DeviceError


def launch_user_kernel(
    kernel: Any,
    grid: Shape,
    block: Shape,
    inputs: list[Any],
    shapes: list[Shape],
    dtype: np.dtype[Any],
    device: str,
) -> list[DeviceArray]:
    if not hasattr(kernel, "py_func"):
        raise TypeError("launch: put @cuda.jit above the kernel, and pass it without [grid, block]")
    code, runtime = kernel.py_func.__code__, RUNTIMES[device]
    if code.co_argcount != len(shapes) + len(inputs):
        raise TypeError(
            f"launch: {code.co_name} takes {code.co_argcount} arguments, but would get "
            f"{len(shapes)} output(s) and then {len(inputs)} input(s)"
        )
    outputs = [runtime.empty(shape, dtype) for shape in shapes]
    # The kernel gets row-major copies, so that not even a wrong one can change a tensor.
    arguments = [astype(x, x.dtype) if isinstance(x, DeviceArray) else x for x in inputs]
    for argument in arguments:
        if isinstance(argument, DeviceArray):
            runtime.protect(argument)
    if 0 in grid and any(output.size for output in outputs):
        raise DeviceError(f"launch: grid {grid} has no blocks; round the division up, not down")
    runtime.launch(kernel, grid, block, *outputs, *arguments)
    for output in outputs:
        runtime.check_written(output, code.co_name)
    return outputs
