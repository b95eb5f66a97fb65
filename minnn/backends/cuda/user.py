"""Running a kernel that is not ours."""

import inspect
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from minnn.backends.cuda import source
from minnn.backends.cuda.language import cuda
from minnn.backends.interface import Shape
from minnn.backends.runtime import RUNTIMES
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.common import astype
from minnn.errors import DeviceError

_versions: dict[tuple[Any, str], Any] = {}


def up_to_date(kernel: Any) -> Any:
    """A copy of a kernel that goes by the present values of its global variables.

    Numba compiles those in as constants at the first launch, and would ignore a later change.
    """
    function = kernel.py_func

    def renewed(value: Any) -> Any:
        if source.is_jitted(value) and value.py_func.__module__ != "numba.cuda.random":
            return value if value is kernel else up_to_date(value)
        if source.is_users_module(value):
            used = source.mentioned(vars(value), function.__code__)
            if any(renewed(each) is not each for each in used.values()):
                value = ModuleType(value.__name__)
                vars(value).update({name: renewed(each) for name, each in used.items()})
        return value

    if (key := (function, source.fingerprint(kernel))) not in _versions:
        names = {name: renewed(value) for name, value in source.outer_names(function).items()}
        cells = tuple(CellType(names[name]) for name in function.__code__.co_freevars)
        names["__name__"] = function.__module__ or "__main__"
        copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
        options = getattr(kernel, "targetoptions", {})
        _versions[key] = cuda.jit(copy, **options) if "device" in options else cuda.jit(copy)
        _versions[key].is_users = True
    return _versions[key]


def written_by(kernel: Any, outputs: int, inputs: int) -> tuple[bool, ...]:
    """For each argument, whether the kernel may write it. Raises unless it takes that many."""
    if not source.is_jitted(kernel):
        raise TypeError("launch: put @cuda.jit above the kernel, and pass it without [grid, block]")
    function = kernel.py_func
    if (wanted := len(inspect.signature(function).parameters)) != outputs + inputs:
        given = f"{outputs} output(s) and then {inputs} input(s)" if outputs else inputs
        raise TypeError(
            f"launch: {function.__name__} takes {wanted} arguments, but would get {given}"
        )
    return source.may_write(function)


def launch_user_kernel(
    kernel: Any,
    grid: Shape,
    block: Shape,
    inputs: list[Any],
    shapes: list[Shape],
    dtype: np.dtype[Any],
    device: str,
) -> tuple[list[DeviceArray], list[Any]]:
    """Return the outputs, and the inputs as the kernel left them.

    The kernel gets row-major copies, so that not even a wrong one can change an existing array.
    """
    runtime = RUNTIMES[device]
    outputs = [runtime.empty(shape, dtype) for shape in shapes]
    arrays = {id(x): x for x in inputs if isinstance(x, DeviceArray)}  # once, if passed twice
    copies = {key: astype(x, x.dtype) for key, x in arrays.items()}
    if outputs:
        for copy in copies.values():
            runtime.protect(copy)
    if 0 in grid and any(array.size for array in outputs or copies.values()):
        raise DeviceError(f"launch: grid {grid} has no blocks; round the division up, not down")
    arguments = [copies.get(id(x), x) for x in inputs]
    runtime.launch(up_to_date(kernel), grid, block, *outputs, *arguments)
    for output in outputs:
        runtime.check_written(output, kernel.py_func.__name__)
    return outputs, arguments
