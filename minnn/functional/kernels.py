"""Kernels of your own."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from minnn import dtypes
from minnn.autograd import no_grad, recording
from minnn.backends import backend_for
from minnn.backends.interface import Array, Backend
from minnn.errors import DeviceError, ShapeError
from minnn.observe import Event, Observer, Work
from minnn.ops import checks
from minnn.tensor import Tensor, wrap

type Size = int | Sequence[int]


def launch(
    kernel: Any,
    *inputs: Tensor | float,
    out: Size | list[Sequence[int]] | None = None,
    grid: Size,
    block: Size,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Any:
    """Run a ``@cuda.jit`` kernel on ``"cuda"`` or ``"sim"``, in ``grid`` blocks of size ``block``.

    Without ``out``, the kernel gets exactly these arguments, and may write to the tensors among
    them. Each then holds what the kernel left, while copies made earlier keep their values.

    With ``out``, it is called as ``kernel(output, *inputs)``. It may only read the inputs, and must
    write every element of the output, a new tensor of shape ``out``, which is returned. For several
    outputs pass a list of shapes, and get a tuple. ``dtype`` and ``device`` are the first input
    tensor's unless given.

    A Python float arrives as float32, or as float64 if the outputs (without ``out``, any of the
    tensors) are. No gradient is recorded: see ``Function``.
    """
    tensors = [each for each in inputs if isinstance(each, Tensor)]
    device = device or (tensors[0].device if tensors else "cpu")
    for tensor in tensors:
        checks.same_device("launch", device, tensor.device)
    if device in ("cpu", "jit"):
        raise DeviceError(
            "launch: kernels run on 'cuda' or 'sim'. Move the inputs with x = x.to_device('sim'), "
            "or pass device= if there are none"
        )
    backend_for(device)
    from minnn.backends.cuda.user import launch_user_kernel, written_by

    kind = dtypes.checked(dtype or (tensors[0].dtype if tensors else "float32"))
    several = isinstance(out, list) and all(isinstance(each, Sequence) for each in out)
    sizes: Any = [] if out is None else out if several else [out]
    shapes = [checks.new_shape("launch", each) for each in sizes]
    may_write = written_by(kernel, len(shapes), len(inputs))
    changing: dict[int, Tensor] = {}
    if out is None:
        kind = dtypes.arithmetic([kind, *(tensor.dtype for tensor in tensors)])
        changing = {at: x for at, x in enumerate(inputs) if isinstance(x, Tensor) and may_write[at]}
    if recording.get() and any(tensor.requires_grad for tensor in changing.values()):
        raise RuntimeError(
            "launch: the kernel writes to a tensor that requires a gradient, and no gradient is "
            "recorded. Launch under `with minnn.no_grad():`, or from a minnn.Function"
        )
    # Two tensors may hold one array, and a write to one must not reach the other.
    values = {id(each): _argument(each, kind) for each in inputs}
    outputs, afterwards = launch_user_kernel(
        kernel,
        checks.integers("launch", "grid", grid),
        checks.integers("launch", "block", block),
        [values[id(each)] for each in inputs],
        shapes, kind, device,
    )  # fmt: skip
    for at in sorted(changing, key=lambda at: not changing[at]._is_view()):  # those raise first
        changing[at]._assign("launch", wrap(afterwards[at]))
    return None if out is None else tuple(map(wrap, outputs)) if several else wrap(outputs[0])


def _argument(value: Any, kind: dtypes.DType) -> Any:
    if isinstance(value, Tensor):
        return value._array[...]
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value
    if isinstance(value, int):
        return np.int64(value)
    if isinstance(value, float):  # left as float64, it would drag the arithmetic up with it
        return dtypes.arithmetic([kind, dtypes.FLOAT32]).type(value)
    raise TypeError(f"launch: inputs are device Tensors and numbers, not {type(value).__name__}")


class use_matmul(Observer):
    """``with minnn.use_matmul(product):`` has ``product(a, b)`` multiply every two matrices.

    That covers each ``@`` and ``Linear`` that runs in the block, and their gradients, so your
    kernel does real training. Stacks of matrices and convolutions keep minnn's kernels.
    """

    needs_every_op = True

    def __init__(self, product: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._product, self._inside = product, False

    def wrap(self, event: Event, name: str, work: Work) -> Work:
        if event != "forward" or name not in ("matmul", "linear") or self._inside:
            return work

        def with_own_backend(backend: Backend, *arrays: Array) -> Any:
            if isinstance(backend, SimpleNamespace):  # a block inside this one has put in its own
                return work(backend, *arrays)
            own = SimpleNamespace(**vars(backend) | {"matmul": partial(self._matmul, backend)})
            return work(own, *arrays)

        return with_own_backend

    def _matmul(self, backend: Backend, a: Array, b: Array, bias: Array = None) -> Array:
        if a.ndim != 2 or b.ndim != 2 or not a.size or not b.size:
            return backend.matmul(a, b, bias)
        self._inside = True  # `product` may use @ itself
        try:
            with no_grad():
                result = self._product(wrap(a), wrap(b))
        finally:
            self._inside = False
        expected = (a.shape[0], b.shape[1])
        if not isinstance(result, Tensor) or result.shape != expected:
            got = result.shape if isinstance(result, Tensor) else type(result).__name__
            raise ShapeError(f"use_matmul: expected a Tensor of shape {expected}, got {got}")
        checks.same_device("use_matmul", a.device, result.device)
        product = result.astype(a.dtype)._array
        return product if bias is None else backend.map(np.add, product, bias)
