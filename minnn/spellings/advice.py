"""Advice for habits from PyTorch, Keras and NumPy that minnn does not share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from minnn import nn, optim
from minnn.tensor import Tensor

ADVICE: dict[type, dict[str, str]] = {
    Tensor: {
        "values indices": "max(axis=) gives only values; argmax(axis) gives the positions",
        "unsqueeze_ squeeze_": "write it without the _, and keep the result",
        "copy": "write x.clone()",
        "ravel": "write x.reshape(-1)",
    },
    nn.Layer: {
        "fit evaluate predict": "it is a function, minnn.{}(model, x, ...)",
        "save load": "it is a function, minnn.{}(path, model)",
        "compile": "pass the loss and the optimizer to minnn.fit",
        "backward": "call it on the loss, loss.backward()",
    },
    **{kind: {"learning_rate": "it is optimizer.lr"} for kind in (optim.SGD, optim.Adam)},
}


class Instead:
    """An attribute that does not exist, and whose error says what to write."""

    def __init__(self, name: str, advice: str) -> None:
        self.message = f"has no .{name}: {advice.format(name)}"

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} {self.message}")


class Never(Instead):
    """The same, where setting it would look as if it had worked."""

    def __set__(self, instance: object, value: object) -> NoReturn:
        self.__get__(instance, type(instance))


def _listed(self: object) -> Iterable[str]:
    """Completion offers only what exists."""
    names = object.__dir__(self)
    return [n for n in names if not isinstance(inspect.getattr_static(self, n, None), Instead)]


def _round(self: Tensor, digits: int | None = None) -> NoReturn:
    raise TypeError("round: take the number out first, as in round(x.item(), 2)")


def _left_out(name: str) -> NoReturn:
    """The ``__getattr__`` of ``minnn.nn``."""
    fix = ""
    if name.startswith(("RNN", "LSTM", "GRU")):
        fix = ": minnn has no recurrent layers; write the cell with nn.Linear, and loop over time"
    elif name.startswith(("Multihead", "Transformer")):
        fix = ": build it from nn.Linear and minnn.scaled_dot_product_attention"
    raise AttributeError(f"module 'minnn.nn' has no attribute {name!r}{fix}")


def made_first(start: Callable[..., None]) -> Callable[..., None]:
    """An ``__init__`` that refuses an input in place of its settings, as in ``nn.Softmax(x)``."""

    @functools.wraps(start)
    def checked(layer: nn.Layer, *arguments: Any, **options: Any) -> None:
        if arguments and isinstance(arguments[0], Tensor | np.ndarray) and arguments[0].ndim > 1:
            name = type(layer).__name__
            raise TypeError(f"{name} is a class: make the layer first, as in {name}(...)(x)")
        start(layer, *arguments, **options)

    return checked


def _without_data(switch: Callable[..., Any], most: int, other: str) -> Callable[..., Any]:
    """In Keras, a model's own methods train it and measure it."""

    @functools.wraps(switch)
    def checked(layer: nn.Layer, *arguments: Any, **options: Any) -> Any:
        if len(arguments) > most:
            raise TypeError(f"{switch.__name__} only switches the mode: write {other}(model, x, y)")
        return switch(layer, *arguments, **options)

    return checked


def attach() -> None:
    for name, most, other in [("train", 1, "minnn.fit"), ("eval", 0, "minnn.evaluate")]:
        setattr(nn.Layer, name, _without_data(getattr(nn.Layer, name), most, other))
    for owner, advice in ADVICE.items():
        for names, text in advice.items():
            for name in names.split():
                setattr(owner, name, (Instead if owner is nn.Layer else Never)(name, text))
        setattr(owner, "__dir__", _listed)  # noqa: B010
    vars(nn)["__getattr__"] = _left_out
    setattr(Tensor, "__round__", _round)  # noqa: B010
