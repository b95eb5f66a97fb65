"""Layer, the base of every model, and Parameter, a tensor that a layer learns."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from numpy.typing import DTypeLike

from minnn import dtypes
from minnn.backends import backend_for
from minnn.errors import ShapeError
from minnn.habits import CALLS, LayerHabits, advised
from minnn.nn import summary
from minnn.observe import observers, watched
from minnn.ops.layout import move
from minnn.tensor import Operand, Tensor, as_tensor


class Parameter(Tensor):
    """A tensor that is trained. Make it an attribute of a Layer, and ``parameters()`` finds it."""

    __slots__ = ()

    def __init__(
        self, data: Operand, dtype: DTypeLike | None = None, requires_grad: bool = True
    ) -> None:
        device = data.device if isinstance(data, Tensor) else "cpu"
        super().__init__(data, dtype, device, requires_grad)


class Layer(LayerHabits):
    """A function with parameters: subclass it, set attributes, and write ``forward``.

    Parameters and other layers are found among the attributes, also inside lists, tuples and
    dicts. Any other Tensor attribute is moved and saved with the layer, but never trained.
    """

    #: Whether dropout and batch norm behave as in training. See ``train`` and ``eval``.
    training = True

    @advised
    def __init__(self) -> None:
        """There is nothing to set up, so a subclass need not call this."""
        super().__init__()

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Compute the output. Call the layer itself, ``layer(x)``, to run this."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        run = watched("layer", type(self).__name__, self.forward) if observers else self.forward
        return run(*inputs, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        replaces_parameter = isinstance(getattr(self, name, None), Parameter)
        if replaces_parameter and not isinstance(value, Parameter | None):
            raise TypeError(
                f"{type(self).__name__}.{name} is a Parameter, and a {type(value).__name__} in its "
                f"place would never be trained. To change its values, write `with "
                f"minnn.no_grad(): layer.{name}[...] = values`; to replace it, nn.Parameter(values)"
            )
        if isinstance(value, set | frozenset) and any(_walk(enumerate(value), ())):
            raise TypeError(f"{type(self).__name__}.{name}: a set has no order; use a list")
        super().__setattr__(name, value)

    # What it holds

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        return vars(self).items()

    def _members(self) -> Iterator[tuple[str, Tensor | Layer]]:
        """Every tensor and layer inside, at any depth, under PyTorch's dotted names."""
        return _walk(self._attributes(), (self,))

    def _layers(self) -> list[Layer]:
        return [self, *(member for _, member in self._members() if isinstance(member, Layer))]

    def _tensors(self) -> dict[str, Tensor]:
        return {name: member for name, member in self._members() if isinstance(member, Tensor)}

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        """Each parameter with its name, such as ``"0.weight"``. A shared one is listed once."""
        names: dict[Parameter, str] = {}
        for name, tensor in self._tensors().items():
            if isinstance(tensor, Parameter):
                names.setdefault(tensor, name)
        return [(name, parameter) for parameter, name in names.items()]

    def parameters(self) -> list[Parameter]:
        """The parameters, to hand to an optimizer."""
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        """Set every parameter's gradient to None."""
        for parameter in self.parameters():
            parameter.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """The present values of all tensors, by name. Later training does not change them."""
        return {name: t.detach() for name, t in self._tensors().items()}

    def load_state_dict(self, state: Mapping[str, Operand]) -> None:
        """Take every tensor's values from ``state``, or raise and change nothing."""
        tensors = self._tensors()
        missing, extra = tensors.keys() - state.keys(), state.keys() - tensors.keys()
        if missing or extra:
            raise ValueError(
                f"these weights are for another architecture: they lack {sorted(missing)} and "
                f"have {sorted(extra)} in excess; build the model as it was when they were saved"
            )
        arrays = {name: like(name, tensor, state[name]) for name, tensor in tensors.items()}
        for name, tensor in tensors.items():
            tensor._array = arrays[name]

    # Its mode and its place

    @advised
    def train(self, mode: bool = True) -> Self:
        """Switch this layer and all inside it to training, and return it."""
        if not isinstance(mode, dtypes.NUMBERS):
            raise TypeError(f"train: {CALLS['train']}")
        for layer in self._layers():
            layer.training = mode
        return self

    @advised
    def eval(self) -> Self:
        """Switch dropout off and batch norm to its running statistics, and return the layer."""
        return self.train(False)

    def to_device(self, device: str = "cuda") -> Self:
        """Move the layer itself, and return it. Its parameters keep their identity."""
        backend_for(device)
        tensors = list(self._tensors().values())
        tensors += [tensor._grad for tensor in tensors if tensor._grad is not None]
        moved = {tensor: move(tensor._array, device) for tensor in dict.fromkeys(tensors)}
        for tensor, array in moved.items():  # only now, so that a failed move changes nothing
            if not tensor._is_leaf() and tensor.device != device:
                tensor._node = None
            tensor._array = array
        return self

    def to_host(self) -> Self:
        """Move the layer to the ``"cpu"``, and return it."""
        return self.to_device("cpu")

    toDevice = to_device
    toHost = to_host

    # Showing it

    def summary(self, input_shape: int | Sequence[int]) -> None:
        """Print each layer's output shape and number of parameters, in the order that they run.

        ``input_shape`` includes the batch axis, as in ``(64, 1, 28, 28)``. If the model cannot
        take that shape, it is read as one example, and the table shows a batch of 1.
        """
        print(summary.table(self, input_shape))

    def _settings(self) -> list[str]:
        """What stands in the brackets of the repr."""
        plain = (bool, int, float, str, tuple)
        shown = [(n, v) for n, v in vars(self).items() if isinstance(v, plain) and n != "training"]
        return [f"{n}={v!r}" for n, v in shown if not any(_walk([(n, v)], (self,)))]

    def __repr__(self) -> str:
        lines, inside = [], "\0"
        for name, member in self._members():
            if isinstance(member, Layer) and not name.startswith(inside):
                lines.append(f"({name}): {member!r}")
                inside = name + "."
        if not lines:
            no_bias = ["bias=False"] if vars(self).get("bias", True) is None else []
            return f"{type(self).__name__}({', '.join(self._settings() + no_bias)})"
        return f"{type(self).__name__}(\n{textwrap.indent(chr(10).join(lines), '  ')}\n)"


def like(name: str, tensor: Tensor, values: Operand) -> Any:
    """``values`` as a new array with the type, device and memory order of ``tensor``.

    The order matters: BLAS rounds differently for each, and a resumed run must repeat exactly.
    """
    given = as_tensor(values, tensor.dtype if tensor.dtype.kind == "f" else None)
    if given.shape != tensor.shape:
        raise ShapeError(f"{name} has shape {tensor.shape}, but the values for it {given.shape}")
    dtypes.check_storable(name, given.dtype, tensor.dtype)
    backend = backend_for(tensor.device)
    array = backend.empty_like(tensor._array)
    backend.copy_into(array, move(given.astype(tensor.dtype)._array, tensor.device))
    return array


def _walk(
    items: Iterable[tuple[Any, Any]], above: tuple[Any, ...]
) -> Iterator[tuple[str, Tensor | Layer]]:
    for name, value in items:
        inner: Iterable[tuple[Any, Any]] = ()
        if any(value is outer for outer in above):  # a link back to a parent
            continue
        if isinstance(value, Tensor | Layer):
            yield str(name), value
        if isinstance(value, Layer):
            inner = value._attributes()
        elif isinstance(value, Mapping):
            inner = value.items()
        elif isinstance(value, list | tuple):
            inner = enumerate(value)
        for path, member in _walk(inner, (*above, value)):
            yield f"{name}.{path}", member
