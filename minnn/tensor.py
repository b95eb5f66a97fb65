"""The Tensor, and ``apply``, through which every operator and function runs an op.

A tensor is a *value*: no array that it can see is ever written again. Whatever looks like a write
gives that one tensor a new array, so arrays are shared freely and a graph never goes stale.
"""

from __future__ import annotations

import operator
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from minnn import autograd, dtypes, habits
from minnn.autograd import Node, is_recording
from minnn.backends import backend_for
from minnn.backends.interface import Array, Shape
from minnn.errors import DeviceError, ShapeError
from minnn.observe import observers, watched
from minnn.ops import Op, checks, elementwise, indexing, layout, matmul, reduce
from minnn.ops.checks import Axes

Operand: TypeAlias = "Tensor | ArrayLike"


class Tensor(habits.TensorHabits):
    """An array of numbers on one device, which can remember how it was computed.

    ``data`` is any array-like, and is copied. Without ``dtype``, floats become float32, integers
    int64 (float32 with ``requires_grad=True``) and booleans stay. ``device`` is ``"cpu"``,
    ``"cuda"`` or ``"sim"``.
    """

    __slots__ = ("__weakref__", "_array", "_grad", "_node", "_rearranged", "_source", "_spent")

    _array: Array
    _node: Node | None  # None unless a gradient is required
    _grad: Tensor | None
    _source: weakref.ref[Tensor] | None  # the tensor of which PyTorch would make this one a view
    _rearranged: bool  # whether it is that view by reshape, transpose or a loop over the rows
    _spent: bool  # on a gradient: whether an optimizer has already stepped with it

    def __init__(
        self,
        data: Operand,
        dtype: DTypeLike | None = None,
        device: str = "cpu",
        requires_grad: bool = False,
    ) -> None:
        backend = backend_for(device)
        if isinstance(data, Tensor) and data.device in (device, "cpu"):
            kept = dtypes.FLOAT32 if requires_grad and data.dtype.kind != "f" else data.dtype
            self._hold(layout.move(data.astype(kept if dtype is None else dtype)._array, device))
        else:
            self._hold(backend.from_host(dtypes.to_array(data, dtype, requires_grad), device))
        self.requires_grad = requires_grad

    def _hold(self, array: Array) -> None:
        self._array = array
        self._node = self._grad = self._source = None
        self._rearranged = self._spent = False

    # What it is

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._array.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return habits.Size(self._array.size)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.size * self.dtype.itemsize

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements, as NumPy's dtype."""
        dtype: dtypes.DType = self._array.dtype
        return dtype

    @property
    def device(self) -> str:
        """Where the elements are: ``"cpu"``, ``"cuda"`` or ``"sim"``."""
        return str(self._array.device)

    def __len__(self) -> int:
        if not self._array.shape:
            raise TypeError("a tensor with no axes has no length; item() gives its value")
        return int(self._array.shape[0])

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(self._read(), precision=4, separator=", ", prefix=prefix)]
        if self.size == 0 or self.size > np.get_printoptions()["threshold"]:
            parts.append(f"shape={self.shape}")
        if self.dtype not in (dtypes.FLOAT32, dtypes.INT64, dtypes.BOOL):
            parts.append(f"dtype='{self.dtype}'")
        if self.device != "cpu":
            parts.append(f"device='{self.device}'")
        if self._node is not None:
            parts.append("requires_grad=True" if self._node.leaf else f"op={self._node.name}")
        return prefix + ", ".join(parts) + ")"

    # Moving and reading

    def to_device(self, device: str = "cuda") -> Tensor:
        """Return a copy on ``device``. Gradients flow back through the move.

        The copy of a trainable leaf gets its own ``.grad`` too, and becomes an independent leaf
        once it is updated or given to an optimizer.
        """
        moved = apply(layout.to_device, self, device=device)
        if moved._node is not None and self._is_leaf():
            moved._node.leaf = True
            moved.retain_grad()
        return moved

    def to_host(self) -> Tensor:
        """Return a copy on the ``"cpu"``."""
        return self.to_device("cpu")

    toDevice = to_device
    toHost = to_host

    def _read(self) -> NDArray[Any]:
        return backend_for(self.device).to_host(self._array)

    def numpy(self) -> NDArray[Any]:
        """Return a copy as a NumPy array. The tensor must be on the host."""
        if self.device != "cpu":
            raise DeviceError(
                f"NumPy cannot read a tensor on '{self.device}': call to_host() first, "
                "as in x.to_host().numpy()"
            )
        return np.array(self._array, order="C")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor never shares its memory with NumPy: allow a copy")
        return np.asarray(self.numpy(), dtype)

    def item(self) -> Any:
        """Return the only element as a Python number, from any device."""
        if self.size != 1:
            raise ShapeError(
                f"item: needs exactly one element, got shape {self.shape}; "
                "reduce with sum() or mean(), or read them all with to_host().numpy()"
            )
        return self._read().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ShapeError(
                f"a tensor of shape {self.shape} is neither true nor false: "
                "use .max() for 'any' and .min() for 'all', or minnn.where to choose by element"
            )
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"a {self.dtype} tensor of shape {self.shape} is not an integer")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __getstate__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy holds the values and their gradient, but no graph."""
        return self._read(), self.device, self.requires_grad, self._grad, self._spent

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        values, device, requires_grad, grad, spent = state
        self._hold(backend_for(device).from_host(values, device))
        self.requires_grad, self._grad, self._spent = requires_grad, grad, spent

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether ``backward`` works out a gradient for this tensor. Set it on a leaf."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if required and self._node is None:
            if self.dtype.kind != "f":
                raise TypeError(f"{self.dtype} has no gradients: use astype('float32') first")
            self._become_leaf()
        elif not required and self._node is not None:
            if not self._node.leaf:
                raise RuntimeError("requires_grad: this tensor was computed; use detach() instead")
            self._node.owner, self._node = None, None

    def _is_leaf(self) -> bool:
        return self._node is not None and self._node.leaf

    def _become_leaf(self) -> None:
        self._node = Node("leaf", self._array, [], [])
        self._node.leaf, self._source = True, None
        self.retain_grad()

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that ``backward`` has sent here, or None."""
        if self._grad is None and self._node is not None and self._node.owner is None:
            warnings.warn(habits.GRAD_NOT_KEPT, stacklevel=2)
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            if not isinstance(grad, Tensor):
                raise TypeError(f"grad: expected a Tensor or None, got {type(grad).__name__}")
            grad = wrap(self._conform("grad", grad)._array)
        self._grad = grad

    def retain_grad(self) -> None:
        """Have ``backward`` fill in ``.grad`` here too, as it does on leaves."""
        if self._node is None:
            raise RuntimeError("retain_grad: this tensor does not require a gradient")
        self._node.owner = weakref.ref(self)

    @np.errstate(all="ignore")
    def backward(self, gradient: Operand | None = None) -> None:
        """Add the gradient of this tensor to ``.grad`` of every leaf that it was computed from.

        A tensor of several elements needs ``gradient``: how much each of them counts.
        The graph is freed on the way.
        """
        if self._node is None:
            raise RuntimeError(
                "backward: this tensor was not computed from any with requires_grad=True, "
                "or was computed under no_grad(), or through detach(), argmax() or a comparison"
            )
        if gradient is not None:
            seed = self._conform("backward", as_tensor(gradient, self.dtype))._array
        elif self._array.size == 1:
            seed = backend_for(self._array.device).full_like(self._array, 1)
        else:
            raise ShapeError(
                f"backward: needs a single number, got shape {self.shape}; "
                "reduce it with sum() or mean(), or pass gradient="
            )
        for node, grad in autograd.backward(self._node, seed):
            if node.owner is not None and (owner := node.owner()) is not None:
                owner._add_grad(grad)

    def _add_grad(self, grad: Array) -> None:
        if grad.device != self._array.device:  # its layer has moved since the forward pass
            grad = layout.move(grad, self.device)
        if self._grad is None:
            self._grad = wrap(grad)
        else:
            spent = self._grad._spent
            self._grad = wrap(backend_for(grad.device).map(np.add, self._grad._array, grad))
            self._grad._spent = spent

    def detach(self) -> Tensor:
        """Return the same values, cut off from the graph."""
        return self._as_view(wrap(self._array))

    # Writing

    def _as_view(self, view: Tensor, rearranged: bool = False) -> Tensor:
        """Note that PyTorch would write through ``view`` to this tensor, which minnn never does."""
        view._source = self._source if self._source and self._source() is not None else None
        view._source = view._source or weakref.ref(self)
        view._rearranged = rearranged
        return view

    def _conform(self, name: str, value: Tensor) -> Tensor:
        """Return ``value`` in this tensor's type, having checked its shape and device."""
        checks.same_device(name, self.device, value.device)
        if value.shape != self.shape:
            raise ShapeError(f"{name}: shape {value.shape} does not fit a tensor of {self.shape}")
        if value.dtype == self.dtype:
            return value
        dtypes.check_storable(name, value.dtype, self.dtype)
        return value.astype(self.dtype)

    def _assign(self, name: str, result: Tensor) -> Self:
        """Every write ends here: the tensor keeps its identity and takes the result's array."""
        if self._source is not None and self._source() is not None:
            raise RuntimeError(f"{name}: {habits.WRITE_TO_VIEW}")
        result = self._conform(name, result)
        if self._node is None or not self._node.leaf:
            retained = self._node is not None and self._node.owner is not None
            if self._node is not None:
                self._node.owner = None
            self._node = result._node
            if retained and self._node is not None:
                self.retain_grad()
        elif is_recording():
            raise RuntimeError(
                f"{name}: a trainable tensor can change in place only under `with minnn.no_grad():`"
            )
        elif self._node.parents:
            self._become_leaf()
        self._array, self._spent = result._array, False
        return self

    def _augment(self, name: str, result: Tensor) -> Self:
        # Python runs `w[0] += 1` as `row = w[0]; row += 1; w[0] = row`, so this write is not lost.
        # One to a detached, reshaped or transposed weight would be: nothing stores it back.
        source = self._source() if self._source else None
        updating = self._rearranged and not is_recording()
        if source is None or not (source._is_leaf() and (updating or source._array is self._array)):
            self._source = None
        return self._assign(name, result)

    def fill(self, value: float) -> Self:
        """Set every element to ``value``, and return the tensor."""
        scalar = dtypes.exact("fill", value, self.dtype)
        return self._assign("fill", apply(layout.fill, self, value=scalar))

    def __setitem__(self, key: Any, value: Operand) -> None:
        if isinstance(value, dtypes.NUMBERS):
            stored = dtypes.exact("assign", value, self.dtype)
        else:
            given = value if isinstance(value, Tensor) else dtypes.read_numbers(value)
            dtypes.check_storable("assign", given.dtype, self.dtype)
            stored = as_tensor(given, self.dtype).astype(self.dtype)
        self._assign("assign", apply(indexing.assign, self, stored, key=self._key(key)))

    # Rearranging

    def _key(self, key: Any) -> tuple[Any, ...]:
        parts = key if isinstance(key, tuple) else (key,)
        for part in parts:
            if isinstance(part, Tensor):
                checks.same_device("index", self.device, part.device)
        return tuple(part._array if isinstance(part, Tensor) else part for part in parts)

    def __getitem__(self, key: Any) -> Tensor:
        return self._as_view(apply(indexing.index, self, key=self._key(key)))

    def __iter__(self) -> Iterator[Tensor]:
        for position in range(len(self)):
            row = self._as_view(self[position], rearranged=True)
            before = row._array
            yield row
            if row._array is not before:
                raise RuntimeError(habits.WRITE_TO_ROW)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """Return the same elements, in row-major order, in a new shape. One length may be -1."""
        lengths = shape[0] if len(shape) == 1 else shape
        return self._as_view(apply(layout.reshape, self, shape=lengths), rearranged=True)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return self._as_view(apply(layout.transpose, self, axes=None), rearranged=True)

    def clone(self) -> Tensor:
        """Return a copy that may be written to. Gradients flow back through it."""
        return apply(layout.clone, self)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """Return the values in another type. Floats become integers by dropping the fraction."""
        return apply(layout.astype, self, dtype=dtypes.checked(dtype))

    # Reducing

    @habits.advised
    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Add up over ``axis``: one axis, several, or all of them."""
        return apply(reduce.sum, *promote(self), axis=axis, keepdims=keepdims)

    @habits.advised
    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Average over ``axis``."""
        return apply(reduce.mean, *promote(self, floats=True), axis=axis, keepdims=keepdims)

    @habits.advised
    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The largest value over ``axis``. Among equals, the first takes the gradient."""
        return apply(reduce.max, *promote(self), axis=axis, keepdims=keepdims)

    @habits.advised
    def min(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The smallest value over ``axis``. Among equals, the first takes the gradient."""
        return apply(reduce.min, *promote(self), axis=axis, keepdims=keepdims)

    @habits.advised
    def argmax(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The position of the first largest value; over several axes, counted row by row."""
        return apply(reduce.argmax, *promote(self), axis=axis, keepdims=keepdims)

    # Operators

    def __add__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.add, self, other)

    def __sub__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.subtract, self, other)

    def __mul__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.hadamard, self, other)

    def __truediv__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.divide, self, other, floats=True)

    def __pow__(self, other: Operand) -> Tensor:
        return apply_power(self, other)

    def __matmul__(self, other: Operand) -> Tensor:
        return apply(matmul.matmul, *promote(self, other))

    def __radd__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.add, other, self)

    def __rsub__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.subtract, other, self)

    def __rmul__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.hadamard, other, self)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.divide, other, self, floats=True)

    def __rpow__(self, other: Operand) -> Tensor:
        return apply_power(other, self)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return apply(matmul.matmul, *promote(other, self))

    def __iadd__(self, other: Operand) -> Self:
        return self._augment("+=", self + other)

    def __isub__(self, other: Operand) -> Self:
        return self._augment("-=", self - other)

    def __imul__(self, other: Operand) -> Self:
        return self._augment("*=", self * other)

    def __itruediv__(self, other: Operand) -> Self:
        return self._augment("/=", self / other)

    def __ipow__(self, other: Operand) -> Self:
        return self._augment("**=", self**other)

    def __imatmul__(self, other: Operand) -> Self:
        return self._augment("@=", self @ other)

    def __neg__(self) -> Tensor:
        return apply_elementwise(elementwise.negative, self)

    def __abs__(self) -> Tensor:
        return apply_elementwise(elementwise.abs, self)

    def __lt__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.compare, self, other, test=np.less)

    def __le__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.compare, self, other, test=np.less_equal)

    def __gt__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.compare, self, other, test=np.greater)

    def __ge__(self, other: Operand) -> Tensor:
        return apply_elementwise(elementwise.compare, self, other, test=np.greater_equal)

    def __eq__(self, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return apply_elementwise(elementwise.compare, self, other, test=np.equal)

    def __ne__(self, other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        return apply_elementwise(elementwise.compare, self, other, test=np.not_equal)

    def __and__(self, other: Operand) -> Tensor:
        return apply(elementwise.logical, self, _as_mask(other), test=np.logical_and)

    def __or__(self, other: Operand) -> Tensor:
        return apply(elementwise.logical, self, _as_mask(other), test=np.logical_or)

    def __invert__(self) -> Tensor:
        return apply(elementwise.logical, self, test=np.logical_not)

    __hash__ = object.__hash__


def wrap(array: Array) -> Tensor:
    """Make a tensor of a backend's array, without a copy. Nobody may write that array again."""
    tensor = Tensor.__new__(Tensor)
    tensor._hold(array)
    return tensor


def as_tensor(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor stays as it is; any other array-like becomes a host tensor of ``dtype``."""
    return value if isinstance(value, Tensor) else Tensor(value, dtype)


def _as_mask(value: Operand) -> Any:
    return np.bool_(value) if isinstance(value, bool | np.bool_) else as_tensor(value)


@np.errstate(all="ignore")  # an overflow gives inf and 0/0 gives NaN, quietly, as on a GPU
def apply(op: Op, *operands: Any, **options: Any) -> Tensor:
    """Run ``op`` on the arrays of the tensors among ``operands``, and record it in the graph."""
    name, device, arrays = op.__name__, "", []
    for operand in operands:
        if isinstance(operand, Tensor):
            operand = operand._array
            if device and operand.device != device:
                checks.same_device(name, device, operand.device)
            device = operand.device
        arrays.append(operand)
    run = watched("forward", name, op) if observers else op
    value, gradients = run(backend_for(device), *arrays, **options)
    result = wrap(value)
    if is_recording():
        parents, needed = [], []
        for operand, gradient in zip(operands, gradients):  # noqa: B905 (trailing Nones are left out)
            if isinstance(operand, Tensor) and operand._node is not None and gradient is not None:
                parents.append(operand._node)
                needed.append(gradient)
        if parents:
            result._node = Node(name, value, parents, needed)
    return result


def promote(*operands: Any, floats: bool = False, beside_tensor: bool = False) -> Sequence[Any]:
    """Bring operands to the one type that they are computed in, which ``floats`` makes a float.

    Array-likes become host tensors. Numbers become NumPy scalars, which go to any device,
    provided that there is a tensor among the operands, or ``beside_tensor`` says there will be.
    """
    for x in operands:
        if not isinstance(x, Tensor) or x._array.dtype is not dtypes.FLOAT32:
            break
    else:
        return operands  # nearly always
    types = [dtypes.FLOAT32] if floats else []
    for x in operands:
        if isinstance(x, Tensor):
            types.append(x.dtype)
        elif x is None:
            raise TypeError(habits.GOT_NONE)
        else:
            sample = x if isinstance(x, dtypes.NUMBERS) else dtypes.read_numbers(x).dtype.type()
            types.append(dtypes.of_number(sample))
    dtype = dtypes.arithmetic(types)
    only_numbers = not beside_tensor and all(isinstance(x, dtypes.NUMBERS) for x in operands)

    def convert(x: Any) -> Any:
        if isinstance(x, Tensor):
            return x if x.dtype == dtype else x.astype(dtype)
        if isinstance(x, dtypes.NUMBERS) and not only_numbers:
            return dtype.type(x)
        return Tensor(x, dtype)

    return [convert(x) for x in operands]


def apply_elementwise(
    op: Op, *operands: Any, floats: bool = False, out: Tensor | None = None, **options: Any
) -> Tensor:
    """``apply`` for ops whose operands share a type and broadcast against each other."""
    promoted = promote(*operands, floats=floats)
    if len(promoted) > 1:
        checks.broadcast(op.__name__, *[operand.shape for operand in promoted])
    result = apply(op, *promoted, **options)
    return result if out is None else deliver(op.__name__, result, out)


def apply_power(base: Operand, exponent: Operand, out: Tensor | None = None) -> Tensor:
    """Integers stay integers only under an exponent that is a plain number, 0 or more."""
    whole = isinstance(exponent, int | np.integer) and operator.index(exponent) >= 0
    return apply_elementwise(elementwise.power, base, exponent, floats=not whole, out=out)


def deliver(name: str, result: Tensor, out: Tensor | None) -> Tensor:
    """Return ``result``, or ``out`` holding it."""
    if out is None:
        return result
    if not isinstance(out, Tensor):
        raise TypeError(f"{name}: out= takes a Tensor, got {type(out).__name__}")
    return out._assign(f"{name}(out=)", result)
