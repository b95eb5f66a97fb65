"""The layers of a dense network, and Sequential, which puts layers in a row."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from minnn import errors, randomness
from minnn.errors import ShapeError
from minnn.functional.elementwise import relu
from minnn.nn.layer import Layer, Members, Parameter, search
from minnn.ops import checks
from minnn.ops.matmul import linear
from minnn.tensor import Operand, Tensor, apply, as_tensor, promote


class Sequential(Layer):
    """Feeds each layer's output to the next. ``model[i]`` is a layer, ``model[:i]`` a model."""

    _names: Mapping[str, str] = {}  # of the layers that add_module has added

    def __init__(self, *layers: Any) -> None:
        self.layers: list[Layer] = list(layers)
        if not all(isinstance(layer, Layer) for layer in layers):
            self._start_named(*layers)

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
            if x is None:
                raise TypeError(f"{type(layer).__name__}.forward returned None: add a return")
        return x

    def _contents(self) -> Members:
        """As in PyTorch, the layers are named by their positions alone."""
        named = {self._names.get(n, n.removeprefix("layers.")): x for n, x in super()._contents()}
        return iter(named.items())

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "layers" and type(self).forward is Sequential.forward:
            refuse_unused(self, name, value)
        super().__setattr__(name, value)

    def __getitem__(self, key: int | slice) -> Any:
        return Sequential(*self.layers[key]) if isinstance(key, slice) else self.layers[key]

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    # PyTorch's other ways to fill one

    def append(self, layer: Layer) -> Self:
        if not isinstance(layer, Layer | Parameter):
            raise errors.not_a_layer(layer)
        self.layers.append(layer)
        return self

    def extend(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            self.append(layer)

    def add_module(self, name: str, layer: Layer) -> None:
        if name in dict(self._contents()) or hasattr(self, name):
            raise KeyError(f"Sequential: the name {name!r} is taken; choose another")
        self._names = {**self._names, f"layers.{len(self.append(layer)) - 1}": name}
        setattr(self, name, layer)

    def _start_named(self, *given: Any) -> None:
        if len(given) > 1 or not isinstance(given[0], Mapping):
            raise errors.not_a_layer(next(x for x in given if not isinstance(x, Layer)))
        self.layers = []
        for name, layer in given[0].items():
            self.add_module(name, layer)


def refuse_unused(model: Sequential, name: str, value: Any) -> None:
    for _, member in search([(name, value)]):
        if isinstance(member, Layer) and not any(member is each for each in model._layers()):
            raise TypeError(
                f"Sequential runs only the layers in its list, so .{name} would never run. Write "
                "model = nn.Sequential(*model, layer)"
            )


class Linear(Layer):
    """``y = x @ weight.T + bias``, from (..., in_features) to (..., out_features).

    ``weight`` is (out_features, in_features) and ``bias`` (out_features,). Both start uniform
    within ``1 / sqrt(in_features)`` of zero.
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = checks.count("Linear", "in_features", in_features)
        self.out_features = checks.count("Linear", "out_features", out_features)
        if isinstance(bias, str) or callable(bias):
            raise TypeError("Linear: bias is True or False; put an activation after it as a layer")
        self.weight = starting_values((out_features, in_features), in_features)
        self.bias = starting_values((out_features,), in_features) if bias else None

    def forward(self, x: Operand) -> Tensor:
        checks.floats("Linear", as_tensor(x)._array)
        parameters = [self.weight] if self.bias is None else [self.weight, self.bias]
        return apply(linear, *promote(x, *parameters))


def starting_values(shape: tuple[int, ...], inputs: int) -> Parameter:
    """Random, so that the units differ, and the smaller the more inputs a unit has to add up."""
    bound = inputs**-0.5
    return Parameter(randomness.uniform(shape, -bound, bound))


class Flatten(Layer):
    """Turns (N, ...) into (N, features), one row for each sample.

    ``start_dim`` and ``end_dim`` choose other axes to merge.
    """

    _options, start_dim, end_dim = ("start_dim", "end_dim"), 1, -1

    def forward(self, x: Operand) -> Tensor:
        x = as_tensor(x)
        if not (-x.ndim <= self.start_dim < x.ndim and -x.ndim <= self.end_dim < x.ndim):
            raise ShapeError(f"Flatten: expected a batch (N, ...), got {x.shape}; use x[None]")
        shape, first, stop = x.shape, self.start_dim, self.end_dim % x.ndim + 1
        return x.reshape(*shape[:first], math.prod(shape[first:stop]), *shape[stop:])


class ReLU(Layer):
    """``max(x, 0)``. With ``inplace=True``, the input takes the result."""

    _options, inplace = ("inplace",), False

    def forward(self, x: Any) -> Tensor:
        return relu(x, out=x if self.inplace else None)
