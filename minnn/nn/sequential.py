"""Layers in a row."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from minnn.nn.basic import ReLU
from minnn.nn.images import MaxPool2d
from minnn.nn.layer import Layer
from minnn.observe import observers


class Sequential(Layer):
    """Feeds each layer's output to the next. ``model[i]`` is a layer, ``model[:i]`` a model."""

    def __init__(self, *layers: Layer) -> None:
        for layer in layers:
            if isinstance(layer, type):
                raise TypeError(f"Sequential: write {layer.__name__}(), with the brackets")
            if not isinstance(layer, Layer):
                raise TypeError(
                    f"Sequential: expected layers such as nn.ReLU(), got a {type(layer).__name__}; "
                    "unpack a list of layers with Sequential(*layers)"
                )
        self.layers = list(layers)

    def forward(self, x: Any) -> Any:
        for layer in self._running_order():
            x = layer(x)
            if x is None:
                raise TypeError(f"{type(layer).__name__}.forward returned None: add a return")
        return x

    def _running_order(self) -> list[Layer]:
        """ReLU and max pooling commute, and pooling first leaves ReLU a quarter of the pixels."""
        if MaxPool2d not in map(type, self.layers) or any(o.needs_every_op for o in observers):
            return self.layers
        order = list(self.layers)
        for position, (first, second) in enumerate(itertools.pairwise(self.layers)):
            if type(first) is ReLU and type(second) is MaxPool2d:
                order[position : position + 2] = second, first
        return order

    def _attributes(self) -> Iterable[tuple[str, Any]]:
        others = [(name, value) for name, value in vars(self).items() if name != "layers"]
        return [*((str(number), layer) for number, layer in enumerate(self.layers)), *others]

    def __getitem__(self, key: int | slice) -> Any:
        return Sequential(*self.layers[key]) if isinstance(key, slice) else self.layers[key]

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)
