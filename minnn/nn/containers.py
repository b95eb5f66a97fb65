"""PyTorch's list and dict of layers. In minnn a plain list or dict does as well."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from minnn.nn.basic import Sequential
from minnn.nn.layer import Layer


class ModuleList(Sequential):
    """A list of layers, which its owner's ``forward`` calls as it likes."""

    def __init__(self, modules: Iterable[Any] = ()) -> None:
        self.layers = list(modules)

    def forward(self, *inputs: Any) -> Any:
        raise NotImplementedError("a ModuleList cannot be called: loop over it, or use Sequential")

    def __iadd__(self, modules: Iterable[Any]) -> Self:
        self.extend(modules)
        return self

    def __getitem__(self, key: int | slice) -> Any:
        return ModuleList(self.layers[key]) if isinstance(key, slice) else self.layers[key]


class ModuleDict(Layer):
    """Layers by name, as ``layers["name"]`` or as ``layers.name``."""

    def __init__(self, modules: Any = ()) -> None:
        for name, layer in dict(modules).items():
            self[name] = layer

    def __setitem__(self, name: str, layer: Layer) -> None:
        if hasattr(type(self), name):
            raise KeyError(f"ModuleDict: {name!r} is the name of a method; choose another")
        setattr(self, name, layer)

    def items(self) -> Any:
        return {name: x for name, x in vars(self).items() if isinstance(x, Layer)}.items()

    def keys(self) -> Any:
        return dict(self.items()).keys()

    def values(self) -> Any:
        return dict(self.items()).values()

    def __getitem__(self, name: str) -> Any:
        return dict(self.items())[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self.items()))

    def __len__(self) -> int:
        return len(self.items())
