"""The Tensor, and ``apply``, through which every operator and function runs an op.

A tensor holds an *array*, which is where its numbers are, and perhaps a *node*, which says how they
were computed (see ``autograd.py``). No array that a tensor can see is ever written again. Whatever
looks like a write gives the tensor a new array, so a graph always keeps the values that it saw.
"""

import operator
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from minnn import autograd, dtypes, errors
from minnn.autograd import Node, no_grad, recording
from minnn.backends import backend_for
from minnn.backends.interface import Array, Shape
from minnn.declarations import Device, Size, TensorSpellings
from minnn.errors import DeviceError, ShapeError
from minnn.observe import running_layer, watched
from minnn.ops import Op, checks, elementwise, indexing, keys, layout, matmul, reduce
from minnn.ops.checks import Axes

type Operand = Tensor | ArrayLike


def apply(op: Op, *operands: Any, **options: Any) -> Tensor:
    """Run ``op`` on the arrays of the tensors among ``operands``, and record it in the graph.

    An op is a function ``op(backend, *arrays)``. It returns its result, and for each operand a
    *gradient function*, which ``backward`` will call later.
    """
    name = op.__name__
    device = checks.same_device(name, *[x._array.device for x in operands if isinstance(x, Tensor)])
    arrays = [x._array if isinstance(x, Tensor) else x for x in operands]
    value, grad_fns = watched("forward", name, op)(backend_for(device), *arrays, **options)
    result = wrap(value)
    inputs = [
        (x._node, grad_fn)
        for x, grad_fn in zip(operands, grad_fns, strict=False)
        if isinstance(x, Tensor) and x._node is not None  # only these need a gradient
    ]
    if inputs and recording.get():
        result._node = Node(name, value.shape, inputs)
        result._node.value = _if_small(value)  # only for drawing the graph
    return result


class Tensor(TensorSpellings["Tensor"]):
    """An array of numbers on one device, which can remember how it was computed.

    ``data`` is any array-like, and is copied. Without ``dtype``, floats become float32, integers
    int64 (float32 with ``requires_grad=True``) and booleans stay. ``device`` is ``"cpu"``,
    ``"jit"``, ``"cuda"`` or ``"sim"``. Gradients flow back to any tensors in ``data``.
    """

    __slots__ = (
        "__weakref__", "_array", "_grad", "_in_forward", "_in_model", "_node", "_origin", "_spent",
        "_view_of",
    )  # fmt: skip

    def __init__(
        self,
        data: Operand,
        dtype: DTypeLike | None = None,
        device: str = "cpu",
        requires_grad: bool = False,
    ) -> None:
        backend = backend_for(device)
        if isinstance(data, Tensor) or carries_gradient(data):
            self._start_from(as_tensor(data), dtype, device, requires_grad)
        else:
            self._start(backend.from_host(dtypes.to_array(data, dtype, requires_grad), device))
            self.requires_grad = requires_grad

    def _start(self, array: Array) -> None:
        self._array = array
        self._node: Node | None = None  # None unless a gradient is required
        self._grad: Tensor | None = None
        self._spent = False  # on a gradient: whether an optimizer has already stepped with it
        self._in_forward = running_layer.get() is not None  # then it is not a layer's state
        # The last three are explained under "Writing", below.
        self._in_model = False  # whether it is a weight or a gradient
        self._origin: Origin | None = None
        self._view_of: weakref.ref[Tensor] | None = None

    def _start_from(self, other: Tensor, dtype: Any, device: str, requires_grad: bool) -> None:
        """A copy of another tensor keeps its type, and its place in the graph."""
        if dtype is None and (other.dtype.kind == "f" or not requires_grad):
            dtype = other.dtype
        if not carries_gradient(other):
            values = other._read() if other.device == device else other.numpy()
            Tensor.__init__(self, values, dtype, device, requires_grad)
        elif requires_grad:
            raise RuntimeError(
                "Tensor: requires_grad=True starts a new graph, which would drop the gradient of "
                "this data. Leave it out, or write Tensor(x.detach(), requires_grad=True)"
            )
        else:
            copy = apply(layout.to_device, other.astype(dtype), device=device)
            self._start(copy._array)
            self._node = copy._node

    # Gradients

    def backward(self, gradient: Operand | None = None) -> None:
        """Add the gradient of this tensor to ``.grad`` of every leaf that it was computed from.

        A *leaf* is a tensor that was made with ``requires_grad=True``, as every weight is. A
        tensor of several elements needs ``gradient``: how much each of them counts. The graph is
        freed on the way.
        """
        if self._node is None:
            raise RuntimeError(errors.NOTHING_TO_DIFFERENTIATE)
        if gradient is not None:
            start = self._conform("backward", as_tensor(gradient, self.dtype))._array
        elif self._array.size == 1:  # the derivative of the loss with respect to itself is 1
            start = backend_for(self._array.device).full_like(self._array, 1)
        else:
            raise errors.not_one_element("backward", self.shape, "pass gradient=")
        for node, grad in autograd.backward(self._node, start):
            node.grad = _if_small(grad)  # only for drawing the graph
            if node.owner is not None and (owner := node.owner()) is not None:
                owner._add_grad(grad)

    def _add_grad(self, grad: Array) -> None:
        """Gradients add up in ``.grad`` until ``zero_grad`` clears it."""
        before = self._grad
        self._grad = wrap(layout.move(grad, self._array.device))  # its layer may have moved since
        self._grad._in_model = True
        if before is not None:
            self._grad._array = (self._grad + before)._array
            self._grad._spent = before._spent
            before._origin = Origin(self._grad, None, as_tensor)  # writing to the old .grad raises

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
        self._node = Node("leaf", self.shape, [])
        self._node.leaf, self._node.owner = True, weakref.ref(self)
        self._origin = self._view_of = None

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that ``backward`` has sent here, or None."""
        if self._grad is None and self._node is not None and self._node.owner is None:
            warnings.warn(
                "this tensor was computed from others, so its .grad stays None. If it is a weight, "
                "update it in place, `with minnn.no_grad(): w -= lr * w.grad`, and do any scaling "
                "before setting requires_grad; otherwise call retain_grad() before backward()",
                stacklevel=2,
            )
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if not isinstance(grad, Tensor | None):
            raise TypeError(f"grad: expected a Tensor or None, got {type(grad).__name__}")
        if grad is None:
            self._grad = None
        elif grad is not self._grad:  # `w.grad *= 0.1` ends by storing the same tensor again
            self._grad = wrap(self._conform("grad", grad)._array)
            self._grad._in_model = True

    def retain_grad(self) -> None:
        """Have ``backward`` fill in ``.grad`` here too, as it does on leaves."""
        if self._node is None:
            raise RuntimeError("retain_grad: this tensor does not require a gradient")
        self._node.owner = weakref.ref(self)

    def detach(self) -> Tensor:
        """Return the same values, cut off from the graph."""
        return self._piece(wrap(self._array), put_back=as_tensor)

    # Reading

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return tuple(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._array.shape)

    @property
    def size(self) -> Size:
        """The number of elements."""
        return Size(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.size * self.dtype.itemsize

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements, as NumPy's dtype."""
        return self._array.dtype  # type: ignore[no-any-return]

    @property
    def device(self) -> Device:
        """Where the elements are: ``"cpu"``, ``"jit"``, ``"cuda"`` or ``"sim"``."""
        return Device(self._array.device)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no axes has no length; item() gives its value")
        return self.shape[0]

    def _read(self) -> NDArray[Any]:
        return backend_for(self._array.device).to_host(self._array)

    def item(self) -> Any:
        """Return the only element as a Python number, from any device."""
        if self._array.size != 1:
            raise errors.not_one_element("item", self.shape, "read them all with to_host().numpy()")
        return self._read().item()

    def numpy(self) -> NDArray[Any]:
        """Return a copy as a NumPy array. The tensor must be on the host, which is ``"cpu"``."""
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

    # Moving and copying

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

    def clone(self) -> Tensor:
        """Return a copy that may be written to. Gradients flow back through it."""
        return apply(layout.clone, self)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """Return the values in another type. Floats become integers by dropping the fraction."""
        return apply(layout.astype, self, dtype=dtypes.checked(dtype))

    def __getstate__(self) -> tuple[Any, ...]:
        """A pickle or a deep copy holds the values and their gradient, but no graph."""
        flags = self._spent, self._in_forward, self._in_model
        return self._read(), self._array.device, self.requires_grad, self._grad, flags

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        values, device, requires_grad, grad, flags = state
        Tensor.__init__(self, values, values.dtype, device, requires_grad)
        self._grad, (self._spent, self._in_forward, self._in_model) = grad, flags

    # Rearranging

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """Return the same elements, in row-major order, in a new shape. One length may be -1."""
        reshaped = apply(layout.reshape, self, shape=shape[0] if len(shape) == 1 else shape)
        return self._piece(reshaped, put_back=lambda piece: piece.reshape(self.shape))

    @property
    def T(self) -> Tensor:
        """The tensor with its axes reversed."""
        return self._piece(apply(layout.transpose, self, axes=None), put_back=lambda piece: piece.T)

    def _key(self, key: Any) -> tuple[Any, ...]:
        parts = key if isinstance(key, tuple) else (key,)
        checks.same_device(
            "index", self.device, *[x.device for x in parts if isinstance(x, Tensor)]
        )
        return tuple(part._array if isinstance(part, Tensor) else part for part in parts)

    def __getitem__(self, key: Any) -> Tensor:
        key = self._key(key)
        taken = apply(indexing.index, self, key=key)
        if keys.makes_copy(key):
            return taken
        return self._piece(taken, lambda piece: apply(indexing.assign, self, piece, key=key))

    def __iter__(self) -> Iterator[Tensor]:
        for position in range(len(self)):
            row = self[position]
            before = row._array
            yield row
            if row._array is not before and row._origin is None:
                raise RuntimeError(
                    "a row that a loop took from a tensor was changed in place, which does not "
                    "reach the tensor: write t[i] += ..., or row = row + ... to change only the row"
                )

    # Writing
    #
    # A *piece* is a slice, a reshape, a transpose or a detach() of a tensor. In PyTorch, a write
    # to a piece changes that tensor too. Here it does so if the tensor is part of a model: a
    # weight or a gradient. Such a piece knows its `_origin`. Any other piece only knows what it
    # is a `_view_of`, so that a write such as `x[0][1] = 5` can raise, and not get lost.

    def _piece(self, piece: Tensor, put_back: Callable[[Tensor], Tensor]) -> Tensor:
        """Return ``piece``, with a note of where it came from, in case it is written to."""
        if self._in_model or self._origin is not None or self._is_leaf():
            piece._origin = Origin(self, self._array, put_back)
        else:
            piece._view_of = self._view_of if self._is_view() else weakref.ref(self)
        return piece

    def _is_view(self) -> bool:
        return self._view_of is not None and self._view_of() is not None

    def fill(self, value: float) -> Self:
        """Set every element to ``value``, and return the tensor."""
        scalar = dtypes.exact("fill", value, self.dtype)
        return self._assign("fill", apply(layout.fill, self, value=scalar))

    def __setitem__(self, key: Any, value: Operand) -> None:
        if isinstance(value, dtypes.NUMBERS):
            stored = dtypes.exact("assign", value, self.dtype)
        else:
            stored = self._in_own_type("assign", value)
        self._assign("assign", apply(indexing.assign, self, stored, key=self._key(key)))

    def _in_own_type(self, name: str, data: Operand) -> Tensor:
        """``data`` in this tensor's type, unless that would make them other numbers."""
        value = as_tensor(data, self.dtype if self.dtype.kind == "f" else None)
        dtypes.check_storable(name, value.dtype, self.dtype)
        if self.dtype.kind != "f" and not np.can_cast(value.dtype, self.dtype):
            dtypes.check_fits(value._read(), self.dtype)
        return value if value.dtype == self.dtype else value.astype(self.dtype)

    def _conform(self, name: str, value: Tensor) -> Tensor:
        checks.same_device(name, self.device, value.device)
        if value.shape != self.shape:
            raise ShapeError(f"{name}: shape {value.shape} does not fit a tensor of {self.shape}")
        return self._in_own_type(name, value)

    def _assign(self, name: str, result: Tensor) -> Self:
        """A user's write ends here: the tensor keeps its identity, and takes the result's array."""
        if self._is_view():
            raise RuntimeError(
                f"{name}: this tensor was taken from another (by indexing, reshape, transpose or "
                "detach), and a write would not reach that one. Write to the original, as in "
                "x[0, 1] = 5, or to a clone() of this one"
            )
        result, node = self._conform(name, result), self._node
        if node is not None and (node.leaf or self._origin is not None) and recording.get():
            raise RuntimeError(
                f"{name}: a trainable tensor, or a piece of one, can change in place only under "
                "`with minnn.no_grad():`. To make a new value from it, write h = h + ..."
            )
        if self._origin is not None:
            self._origin = self._origin.write(name, result)
        if node is None or not node.leaf:
            self._node = result._node
            if node is not None and node.owner is not None and result._node is not None:
                node.owner, result._node.owner = None, node.owner  # retain_grad() still holds
        elif node.parents:  # a moved copy of a leaf
            self._become_leaf()
        self._array, self._spent = result._array, False
        return self

    def _augment(self, name: str, result: Tensor) -> Self:
        # Python runs `x[0] += 1` as `row = x[0]; row += 1; x[0] = row`, so this must not raise.
        self._view_of = None
        return self._assign(name, result)

    # Reducing

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Add up over ``axis``: one axis, several, or all of them."""
        return apply(reduce.sum, *promote(self), axis=axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """Average over ``axis``."""
        return apply(reduce.mean, *promote(self, floats=True), axis=axis, keepdims=keepdims)

    def max(self, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The largest value over ``axis``. Among equals, the first takes the gradient."""
        return apply(reduce.max, *promote(self), axis=axis, keepdims=keepdims)

    def min(self, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
        """The smallest value over ``axis``. Among equals, the first takes the gradient."""
        return apply(reduce.min, *promote(self), axis=axis, keepdims=keepdims)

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
    _numba_type_ = errors.NotForNumba()


class Origin(NamedTuple):
    """Where a piece of a model was taken from, and how a write to the piece gets back there."""

    source: Tensor
    seen: Array  # the array that the source had when the piece was taken
    put_back: Callable[[Tensor], Tensor]  # from the piece's new values to the source's

    def write(self, name: str, values: Tensor) -> Origin:
        if self.source._array is not self.seen:
            raise RuntimeError(
                f"{name}: this tensor was taken from a weight, a gradient or a state_dict that has "
                "changed since. Take it again, or write to a clone() of it"
            )
        with no_grad():
            self.source._assign(name, self.put_back(values))
        return self._replace(seen=self.source._array)


def wrap(array: Array) -> Tensor:
    """Make a tensor of a backend's array, without a copy. Nobody may write that array again."""
    tensor = object.__new__(Tensor)
    tensor._start(array)
    return tensor


def as_tensor(data: Any, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor stays as it is. Other data becomes a host tensor of ``dtype``, unless it is a list
    with tensors that need gradients in it. Those are joined by ops, which gradients flow through.
    """
    if isinstance(data, Tensor):
        return data
    return _stacked(data) if carries_gradient(data) else Tensor(data, dtype)


def _stacked(items: Sequence[Any]) -> Tensor:
    rows = [as_tensor(row, row.dtype)[None] for row in promote(*items)]
    return apply(layout.concatenate, *rows, axis=0)


def carries_gradient(data: object) -> bool:
    """Whether ``data`` is, or holds, a tensor whose gradient must not be dropped."""
    if isinstance(data, Tensor):
        return data._node is not None and recording.get()
    return isinstance(data, (list, tuple, deque)) and any(map(carries_gradient, data))


def promote(*operands: Any, floats: bool = False, beside_tensor: bool = False) -> list[Any]:
    """Bring operands to the one type that they are computed in, which ``floats`` makes a float.

    Array-likes become host tensors. Numbers become NumPy scalars, which go to any device,
    provided that there is a tensor among the operands, or ``beside_tensor`` says there will be.
    """
    given = [as_tensor(x) if carries_gradient(x) else x for x in operands]
    types = [x.dtype if isinstance(x, Tensor) else dtypes.of_data(x) for x in given]
    dtype = dtypes.arithmetic([*types, dtypes.FLOAT32] if floats else types)
    promoted = []
    for x in given:
        if isinstance(x, Tensor):
            promoted.append(x if x.dtype == dtype else x.astype(dtype))
        elif _is_number(x) and (beside_tensor or not all(map(_is_number, given))):
            promoted.append(dtype.type(x))
        else:
            promoted.append(Tensor(x, dtype))
    return promoted


def apply_elementwise(
    op: Op, *operands: Any, floats: bool = False, out: Tensor | None = None, **options: Any
) -> Tensor:
    """``apply`` for ops whose operands share a type and broadcast against each other."""
    promoted = promote(*operands, floats=floats)
    checks.broadcast(op.__name__, *[x.shape for x in promoted])
    return deliver(op.__name__, apply(op, *promoted, **options), out)


def apply_power(base: Operand, exponent: Operand, out: Tensor | None = None) -> Tensor:
    """Integers stay integers only under an exponent that is a plain number, 0 or more."""
    whole = isinstance(exponent, int | np.integer) and operator.index(exponent) >= 0
    return apply_elementwise(elementwise.power, base, exponent, floats=not whole, out=out)


def deliver(name: str, result: Tensor, out: Tensor | None) -> Tensor:
    """Return ``result`` or, if a function was given ``out=``, that tensor holding the result."""
    if not isinstance(out, Tensor | None):
        raise TypeError(f"{name}: out= takes a Tensor, got {type(out).__name__}")
    return result if out is None else out._assign(f"{name}(out=)", result)


def _as_mask(value: Operand) -> Any:
    return np.bool_(value) if isinstance(value, bool | np.bool_) else as_tensor(value)


def _is_number(value: object) -> bool:
    return isinstance(value, dtypes.NUMBERS)


def _if_small(array: Array) -> Array | None:
    """A node keeps a few numbers for ``plot.graph``, but not a view of a large array's memory."""
    return array if max(array.size, getattr(array.base, "size", 0)) <= 16 else None
