"""The Tensor, and ``apply``, through which every operator and function runs an op.

A tensor is a *value*: no array that it can see is ever written again. Whatever looks like a write
gives that one tensor a new array, so arrays are shared freely and a graph never goes stale.
Its shape and the ways to read it are in ``values.py``, and the rules for writes in ``writes.py``.
"""

import operator
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from minnn import autograd, dtypes, habits, writes
from minnn.autograd import Node, is_recording
from minnn.backends import backend_for, cpu
from minnn.backends.cpu.tuning import tuned
from minnn.backends.interface import Array, Backend
from minnn.errors import ShapeError
from minnn.observe import observers, watched
from minnn.ops import Op, checks, elementwise, indexing, layout, matmul, reduce
from minnn.ops.checks import Axes
from minnn.values import Values

type Operand = Tensor | ArrayLike


class Tensor(Values):
    """An array of numbers on one device, which can remember how it was computed.

    ``data`` is any array-like, and is copied. Without ``dtype``, floats become float32, integers
    int64 (float32 with ``requires_grad=True``) and booleans stay. ``device`` is ``"cpu"``,
    ``"cuda"`` or ``"sim"``.
    """

    __slots__ = ("__weakref__", "_grad", "_node", "_source", "_spent")

    _node: Node | None  # None unless a gradient is required
    _grad: Tensor | None
    _source: writes.Source | None  # the tensor of which PyTorch would make this one a view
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
            self._array = layout.move(data.astype(kept if dtype is None else dtype)._array, device)
        else:
            self._array = backend.from_host(dtypes.to_array(data, dtype, requires_grad), device)
        self._node = self._grad = self._source = None
        self._spent = False
        self.requires_grad = requires_grad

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

    # Moving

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

    def __getstate__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy holds the values and their gradient, but no graph."""
        return self._read(), self.device, self.requires_grad, self._grad, self._spent

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        values, device, requires_grad, grad, spent = state
        Tensor.__init__(self, values, values.dtype, device, requires_grad)
        self._grad, self._spent = grad, spent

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
            grad = wrap(writes.conform(self, "grad", grad)._array)
        self._grad = grad

    def retain_grad(self) -> None:
        """Have ``backward`` fill in ``.grad`` here too, as it does on leaves."""
        if self._node is None:
            raise RuntimeError("retain_grad: this tensor does not require a gradient")
        self._node.owner = weakref.ref(self)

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
            seed = writes.conform(self, "backward", as_tensor(gradient, self.dtype))._array
        elif self._array.size == 1:
            seed = backend_for(self._array.device).full_like(self._array, 1)
        else:
            raise ShapeError(
                f"backward: needs a single number, got shape {self.shape}; "
                "reduce it with sum() or mean(), or pass gradient="
            )
        for node, grad in tuned().run(autograd.backward, self._node, seed):
            if node.owner is not None and (owner := node.owner()) is not None:
                owner._add_grad(grad)

    def _add_grad(self, grad: Array) -> None:
        if grad.device != self._array.device:  # its layer has moved since the forward pass
            grad = layout.move(grad, self.device)
        if (before := self._grad) is None:
            self._grad = wrap(grad)
        else:
            backend = backend_for(grad.device)
            self._grad = wrap(tuned().run(backend.map, np.add, before._array, grad))
            self._grad._spent = before._spent

    def detach(self) -> Tensor:
        """Return the same values, cut off from the graph."""
        return writes.as_view(self, wrap(self._array))

    # Writing

    def fill(self, value: float) -> Self:
        """Set every element to ``value``, and return the tensor."""
        scalar = dtypes.exact("fill", value, self.dtype)
        return writes.assign(self, "fill", apply(layout.fill, self, value=scalar))

    def __setitem__(self, key: Any, value: Operand) -> None:
        if isinstance(value, dtypes.NUMBERS):
            stored = dtypes.exact("assign", value, self.dtype)
        else:
            given = value if isinstance(value, Tensor) else dtypes.read_numbers(value)
            dtypes.check_storable("assign", given.dtype, self.dtype)
            stored = as_tensor(given, self.dtype).astype(self.dtype)
        writes.assign(self, "assign", apply(indexing.assign, self, stored, key=self._key(key)))

    # Rearranging

    def _key(self, key: Any) -> tuple[Any, ...]:
        parts = key if isinstance(key, tuple) else (key,)
        for part in parts:
            if isinstance(part, Tensor):
                checks.same_device("index", self.device, part.device)
        return tuple(part._array if isinstance(part, Tensor) else part for part in parts)

    def __getitem__(self, key: Any) -> Tensor:
        return writes.as_view(self, apply(indexing.index, self, key=self._key(key)))

    def __iter__(self) -> Iterator[Tensor]:
        for position in range(len(self)):
            row = writes.as_view(self, self[position], rearranged=True)
            before = row._array
            yield row
            if row._array is not before:
                raise RuntimeError(habits.WRITE_TO_ROW)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """Return the same elements, in row-major order, in a new shape. One length may be -1."""
        lengths = shape[0] if len(shape) == 1 else shape
        return writes.as_view(self, apply(layout.reshape, self, shape=lengths), rearranged=True)

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return writes.as_view(self, apply(layout.transpose, self, axes=None), rearranged=True)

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
        return writes.augment(self, "+=", self + other)

    def __isub__(self, other: Operand) -> Self:
        return writes.augment(self, "-=", self - other)

    def __imul__(self, other: Operand) -> Self:
        return writes.augment(self, "*=", self * other)

    def __itruediv__(self, other: Operand) -> Self:
        return writes.augment(self, "/=", self / other)

    def __ipow__(self, other: Operand) -> Self:
        return writes.augment(self, "**=", self**other)

    def __imatmul__(self, other: Operand) -> Self:
        return writes.augment(self, "@=", self @ other)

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
    tensor = object.__new__(Tensor)
    tensor._array = array
    tensor._node = tensor._grad = tensor._source = None
    tensor._spent = False
    return tensor


def as_tensor(value: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor stays as it is; any other array-like becomes a host tensor of ``dtype``."""
    return value if isinstance(value, Tensor) else Tensor(value, dtype)


def _as_mask(value: Operand) -> Any:
    return np.bool_(value) if isinstance(value, bool | np.bool_) else as_tensor(value)


def apply(op: Op, *operands: Any, **options: Any) -> Tensor:
    """Run ``op`` on the arrays of the tensors among ``operands``, and record it in the graph."""
    arrays: list[Array] = []
    parents, positions = [], []  # the nodes of the operands that need a gradient, and their places
    all_on_host = True
    for operand in operands:
        if isinstance(operand, Tensor):
            if operand._node is not None:
                parents.append(operand._node)
                positions.append(len(arrays))
            operand = operand._array
            if type(operand) is not np.ndarray:
                all_on_host = False
        arrays.append(operand)
    backend = cpu if all_on_host else _common_backend(op.__name__, operands)
    run = watched("forward", op.__name__, op) if observers else op
    value, gradients = tuned().run(run, backend, *arrays, **options)
    result = wrap(value)
    if parents and gradients and is_recording():
        if len(parents) < len(gradients):  # a function that is dropped frees what it mentions
            gradients = [gradients[position] for position in positions]
        result._node = Node(op.__name__, value, parents, gradients)
    return result


def _common_backend(name: str, operands: Sequence[Any]) -> Backend:
    first, *others = [operand.device for operand in operands if isinstance(operand, Tensor)]
    for device in others:
        checks.same_device(name, first, device)
    return backend_for(first)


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
    types, only_numbers = [dtypes.FLOAT32] if floats else [], not beside_tensor
    for x in operands:
        if isinstance(x, dtypes.NUMBERS):
            types.append(dtypes.of_number(x))
            continue
        if x is None:
            raise TypeError(habits.GOT_NONE)
        only_numbers = False
        if isinstance(x, Tensor):
            types.append(x._array.dtype)
        else:
            types.append(dtypes.of_number(dtypes.read_numbers(x).dtype.type()))
    dtype, promoted = dtypes.arithmetic(types), []
    for x in operands:
        if isinstance(x, Tensor):
            promoted.append(x if x._array.dtype == dtype else x.astype(dtype))
        elif isinstance(x, dtypes.NUMBERS) and not only_numbers:
            promoted.append(dtype.type(x))
        else:
            promoted.append(Tensor(x, dtype))
    return promoted


def apply_elementwise(
    op: Op, *operands: Any, floats: bool = False, out: Tensor | None = None, **options: Any
) -> Tensor:
    """``apply`` for ops whose one or two operands share a type and broadcast against each other."""
    promoted = promote(*operands, floats=floats)
    if len(promoted) == 2 and promoted[0].shape != promoted[1].shape:
        checks.broadcast(op.__name__, promoted[0].shape, promoted[1].shape)
    result = apply(op, *promoted, **options)
    return result if out is None else writes.deliver(op.__name__, result, out)


def apply_power(base: Operand, exponent: Operand, out: Tensor | None = None) -> Tensor:
    """Integers stay integers only under an exponent that is a plain number, 0 or more."""
    whole = isinstance(exponent, int | np.integer) and operator.index(exponent) >= 0
    return apply_elementwise(elementwise.power, base, exponent, floats=not whole, out=out)
