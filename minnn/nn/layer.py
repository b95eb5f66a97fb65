"""Layer, the base of every model, and Parameter, a tensor that a layer learns."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from numpy.typing import DTypeLike

from minnn import dtypes, errors
from minnn.backends import backend_for
from minnn.backends.interface import Array
from minnn.declarations import LayerSpellings, Listed
from minnn.errors import ShapeError
from minnn.nn import summary
from minnn.observe import running_layer, watched
from minnn.ops.layout import move
from minnn.tensor import Operand, Origin, Tensor, as_tensor, wrap

type Members = Iterator[tuple[str, Tensor | Layer]]


class Parameter(Tensor):
    """A tensor that is trained. Make it an attribute of a Layer, and ``parameters()`` finds it."""

    __slots__ = ()

    def __init__(
        self, data: Operand, dtype: DTypeLike | None = None, requires_grad: bool = True
    ) -> None:
        if (layer := running_layer.get()) is not None:
            raise errors.made_in_forward(layer, "a parameter", "would never be trained")
        device = "cpu"
        if isinstance(data, Tensor):
            _refuse_tying(data, dtype)
            data, device = data.detach(), data.device
        super().__init__(data, dtype, device, requires_grad)
        self._in_model = True


class Layer(LayerSpellings):
    """A function with parameters: subclass it, set attributes, and write ``forward``.

    Parameters and other layers are found among the attributes, also inside lists, tuples and
    dicts. Any other Tensor attribute is moved and saved with the layer, but never trained.
    """

    #: Whether dropout and batch norm behave as in training. See ``train`` and ``eval``.
    training = True
    _declared: frozenset[str] | None = None  # what it held before its first call
    _switching = False  # see train
    _options: tuple[str, ...] = ()  # the settings of a layer that has no __init__ of its own

    def __init__(self, *arguments: Any, **options: Any) -> None:
        """There is nothing to set up, so a subclass need not call this."""
        if arguments or options:
            self._take_options(arguments, options)
        super().__init__()

    def _take_options(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        given = dict(zip(self._options, arguments, strict=False)) | options
        fitting = [n for n in given if n in self._options and isinstance(given[n], int)]
        if len(fitting) != len(arguments) + len(options):
            raise errors.needless_arguments(self, self._options)
        vars(self).update(given)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Compute the output. Call the layer itself, ``layer(x)``, to run this."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        # The last line does the work. The rest keeps what forward stores out of `state_dict`.
        if self._declared is None:
            vars(self)["_declared"] = frozenset(name for name, _ in self._contents())
        for x in inputs:
            if isinstance(x, Tensor):
                x._in_forward = True
        with running_layer.set(self):
            return watched("layer", type(self).__name__, self.forward)(*inputs, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        replaces_parameter = isinstance(getattr(self, name, None), Parameter)
        if replaces_parameter and not isinstance(value, Parameter | None):
            raise errors.parameter_replaced(self, name, value)
        if isinstance(value, set | frozenset) and any(search(enumerate(value))):
            raise TypeError(f"{type(self).__name__}.{name}: a set has no order; use a list")
        if running_layer.get() is not None and isinstance(value, Tensor):
            value._in_forward = True
        elif running_layer.get() is None and self._declared is not None:
            vars(self)["_declared"] |= {path for path, _ in search([(name, value)])}
        super().__setattr__(name, value)

    # What it holds

    def parameters(self) -> Listed[Parameter]:
        """The parameters, to hand to an optimizer."""
        return Listed(parameter for _, parameter in self.named_parameters())

    def named_parameters(self) -> Listed[tuple[str, Parameter]]:
        """Each parameter with its name, such as ``"0.weight"``. A shared one is listed once."""
        names: dict[Parameter, str] = {}
        for name, tensor in self._tensors(state_only=True).items():
            if isinstance(tensor, Parameter):
                names.setdefault(tensor, name)
        return Listed((name, parameter) for parameter, name in names.items())

    def _contents(self) -> Members:
        """The tensors and layers that this layer holds itself."""
        return search(vars(self).items())

    def _members(self, state_only: bool = False, above: tuple[Layer, ...] = ()) -> Members:
        """Every tensor and layer inside, at any depth, under PyTorch's dotted names."""
        for name, member in self._contents():
            if isinstance(member, Tensor):
                declared = self._declared is None or name in self._declared
                if declared or not member._in_forward or not state_only:
                    yield name, member
            elif not any(member is outer for outer in (*above, self)):  # a link back to a parent
                yield name, member
                for path, inner in member._members(state_only, (*above, self)):
                    yield f"{name}.{path}", inner

    def _tensors(self, state_only: bool = False) -> dict[str, Tensor]:
        return {name: x for name, x in self._members(state_only) if isinstance(x, Tensor)}

    def _layers(self) -> list[Layer]:
        return [self, *(member for _, member in self._members() if isinstance(member, Layer))]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Set every parameter's gradient to None, or else to zeros."""
        for parameter in self.parameters():
            parameter._grad = None if set_to_none else zeroed(parameter._grad)

    def state_dict(self) -> dict[str, Tensor]:
        """The present values of the layer's tensors, by name. Later training does not change them.

        A tensor that ``forward`` stored under a new name, as in ``self.last = y``, is left out.
        """
        state = {}
        for name, tensor in self._tensors(state_only=True).items():
            state[name] = wrap(tensor._array)
            state[name]._origin = Origin(tensor, tensor._array, put_back=as_tensor)
        return state

    def load_state_dict(self, state: Mapping[str, Operand]) -> None:
        """Take every tensor's values from ``state``, or raise and change nothing."""
        tensors = self._tensors()
        missing = self._tensors(state_only=True).keys() - state.keys()
        if missing or state.keys() - tensors.keys():
            raise ValueError(
                f"these weights are for another architecture: they lack {sorted(missing)} and "
                f"have {sorted(state.keys() - tensors.keys())} in excess; build the model as it "
                "was when they were saved"
            )
        arrays = {
            name: array_for(name, x, state[name]) for name, x in tensors.items() if name in state
        }
        for name, array in arrays.items():
            tensors[name]._array = array

    # Its mode and its place

    def train(self, mode: bool = True) -> Self:
        """Switch this layer and all inside it to training, and return it."""
        if not isinstance(mode, dtypes.NUMBERS):
            raise TypeError(
                "train: this only switches the mode; to train, call minnn.fit(model, ...)"
            )
        self.training = mode
        if not self._switching:  # which it is if a layer inside has a link back to this one
            self._switching = True
            try:
                for _, member in self._contents():
                    if isinstance(member, Layer):
                        member.train(mode)
            finally:
                del self._switching
        return self

    def eval(self) -> Self:
        """Switch dropout off and batch norm to its running statistics, and return the layer."""
        self.train(False)
        return self

    def to_device(self, device: str = "cuda") -> Self:
        """Move the layer itself, and return it. Its parameters keep their identity."""
        backend_for(device)
        tensors = list(self._tensors().values())
        tensors += [tensor._grad for tensor in tensors if tensor._grad is not None]
        moved = {tensor: move(tensor._array, device) for tensor in dict.fromkeys(tensors)}
        for tensor, array in moved.items():  # only now, so that a failed move changes nothing
            if array is not tensor._array and not tensor._is_leaf():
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

    def __repr__(self) -> str:
        return summary.outline(self)


def search(items: Iterable[tuple[Any, Any]], above: tuple[Any, ...] = ()) -> Members:
    """The tensors and layers among these named values, and in the lists and dicts among them."""
    for name, value in items:
        if isinstance(value, Tensor | Layer):
            yield str(name), value
        elif isinstance(value, Mapping | list | tuple | deque) and not any(
            value is x for x in above
        ):
            inner = value.items() if isinstance(value, Mapping) else enumerate(value)
            for path, member in search(inner, (*above, value)):
                yield f"{name}.{path}", member


def zeroed(grad: Tensor | None) -> Tensor | None:
    return None if grad is None else grad.fill(0)


def array_for(name: str, tensor: Tensor, values: Operand) -> Array:
    """``values`` as an array with the type and the device of ``tensor``."""
    given = tensor._in_own_type(name, values)
    if given.shape != tensor.shape and not (given.shape == (1,) and tensor.shape == ()):
        raise ShapeError(f"{name} has shape {tensor.shape}, but the values for it {given.shape}")
    return move(given._array.reshape(tensor.shape), tensor.device)


def _refuse_tying(data: Tensor, dtype: DTypeLike | None) -> None:
    """In PyTorch, a parameter made from another one shares its memory. Here it would be a copy."""
    source = data
    while source._origin is not None:
        source = source._origin.source
    if isinstance(source, Parameter) and data.dtype == (dtype or data.dtype):
        raise TypeError(
            "Parameter: this would be a copy of another parameter, not tied to it. To tie them, "
            "write b.weight = a.weight, or use a.weight.T in forward. For a copy, write "
            "nn.Parameter(values.clone())"
        )
