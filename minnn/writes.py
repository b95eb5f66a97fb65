"""The rules for writing to a tensor, which keep a write from being lost or half recorded.

Every write gives the tensor a new array, so none can reach another tensor. Where PyTorch would
write through a view, as in ``w[0][1] = 5``, minnn raises instead.
"""

import weakref
from typing import TYPE_CHECKING

from minnn import dtypes, habits
from minnn.autograd import is_recording
from minnn.errors import ShapeError
from minnn.ops import checks
from minnn.values import Values

if TYPE_CHECKING:
    from minnn.tensor import Tensor

#: The tensor that another was taken from, and whether by reshape, transpose or a loop over rows.
type Source = tuple[weakref.ref[Tensor], bool]


def as_view(tensor: Tensor, view: Tensor, rearranged: bool = False) -> Tensor:
    """Note that PyTorch would write through ``view`` to ``tensor``, or to that one's source."""
    source = _source_of(tensor)
    view._source = weakref.ref(tensor if source is None else source), rearranged
    return view


def _source_of(tensor: Tensor) -> Tensor | None:
    return None if tensor._source is None else tensor._source[0]()


def conform(tensor: Tensor, name: str, value: Tensor) -> Tensor:
    """Return ``value`` in the tensor's type, having checked its shape and device."""
    checks.same_device(name, tensor.device, value.device)
    if value.shape != tensor.shape:
        raise ShapeError(f"{name}: shape {value.shape} does not fit a tensor of {tensor.shape}")
    if value.dtype == tensor.dtype:
        return value
    dtypes.check_storable(name, value.dtype, tensor.dtype)
    return value.astype(tensor.dtype)


def assign[T: Tensor](tensor: T, name: str, result: Tensor) -> T:
    """Every write ends here: the tensor keeps its identity and takes the result's array."""
    if _source_of(tensor) is not None:
        raise RuntimeError(f"{name}: {habits.WRITE_TO_VIEW}")
    result = conform(tensor, name, result)
    if tensor._node is None or not tensor._node.leaf:
        retained = tensor._node is not None and tensor._node.owner is not None
        if tensor._node is not None:
            tensor._node.owner = None
        tensor._node = result._node
        if retained and tensor._node is not None:
            tensor.retain_grad()
    elif is_recording():
        raise RuntimeError(
            f"{name}: a trainable tensor can change in place only under `with minnn.no_grad():`"
        )
    elif tensor._node.parents:
        tensor._become_leaf()
    tensor._array, tensor._spent = result._array, False
    return tensor


def augment[T: Tensor](tensor: T, name: str, result: Tensor) -> T:
    """``+=`` and its like."""
    # Python runs `w[0] += 1` as `row = w[0]; row += 1; w[0] = row`, so this write is not lost.
    # One to a detached, reshaped or transposed weight would be: nothing stores it back.
    if tensor._source is not None:
        source, updating = _source_of(tensor), tensor._source[1] and not is_recording()
        if source is None or not (
            source._is_leaf() and (updating or source._array is tensor._array)
        ):
            tensor._source = None
    return assign(tensor, name, result)


def deliver(name: str, result: Tensor, out: Tensor | None) -> Tensor:
    """Return ``result``, or ``out`` holding it."""
    if out is None:
        return result
    if not isinstance(out, Values):
        raise TypeError(f"{name}: out= takes a Tensor, got {type(out).__name__}")
    return assign(out, f"{name}(out=)", result)
