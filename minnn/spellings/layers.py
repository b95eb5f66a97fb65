"""PyTorch's methods of a layer, and those of its layers that only call a function."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

from minnn import nn
from minnn.declarations import Listed
from minnn.nn import Layer, Parameter
from minnn.spellings import functional
from minnn.spellings.methods import destination
from minnn.tensor import Tensor

#: Each takes the options of this function of ``nn.functional``.
CALLING = {
    "Dropout2d": "dropout2d", "ELU": "elu", "L1Loss": "l1_loss", "SiLU": "silu",
    "SmoothL1Loss": "smooth_l1_loss", "Softplus": "softplus", "Upsample": "interpolate",
}  # fmt: skip


class _Calling(Layer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.arguments, self.options = arguments, options

    def forward(self, *inputs: Any) -> Any:
        name = next(CALLING[c.__name__] for c in type(self).__mro__ if c.__name__ in CALLING)
        mode = {"training": self.training} if name == "dropout2d" else {}
        return getattr(functional, name)(*inputs, *self.arguments, **self.options, **mode)


def _once(pairs: Any, kind: type, but: Any = ()) -> Listed[Any]:
    """The named members of one kind. One that has several names keeps the first."""
    found: dict[int, Any] = {}
    for name, member in pairs:
        if isinstance(member, kind) and not isinstance(member, but):
            found.setdefault(id(member), (name, member))
    return Listed(found.values())


def apply(layer: Layer, function: Callable[[Layer], object]) -> Layer:
    for child in Layer.children(layer):
        apply(child, function)
    function(layer)
    return layer


def to(layer: Layer, *given: Any, **named: Any) -> Layer:
    place, kind = destination(*given, **named)
    if kind is not None and kind.kind != "f":
        raise TypeError(f"to: a model's weights are floats, so they cannot become {kind}")
    for tensor in layer._tensors().values() if kind is not None else ():
        for each in (tensor, tensor._grad):
            if each is not None and each.dtype.kind == "f":
                each._array = each.astype(kind)._array
    return layer if place is None else layer.to_device(place)


def requires_grad_(layer: Layer, requires_grad: bool = True) -> Layer:
    for parameter in layer.parameters():
        parameter.requires_grad = requires_grad
    return layer


def register_buffer(layer: Layer, name: str, tensor: Any, persistent: bool = True) -> None:
    if tensor is not None:
        tensor._in_model = True
    setattr(layer, name, tensor)
    if not persistent:
        vars(layer).setdefault("_unsaved", set()).add(name)


def replace(model: nn.Sequential, position: int, layer: Layer) -> None:
    model.layers[position] = model.append(layer).layers.pop()  # append checks that it is a layer
    if name := model._names.get(f"layers.{position % len(model)}"):
        setattr(model, name, layer)


def _unsaved(layer: Layer) -> set[str]:
    inside = [(f"{path}.", member) for path, member in layer._members()]
    pairs = [("", layer), *inside]
    return {path + name for path, member in pairs for name in getattr(member, "_unsaved", ())}


_state_dict, _load_state_dict = Layer.state_dict, Layer.load_state_dict


@functools.wraps(_state_dict)
def state_dict(layer: Layer) -> dict[str, Tensor]:
    unsaved = _unsaved(layer)
    return {name: x for name, x in _state_dict(layer).items() if name not in unsaved}


@functools.wraps(_load_state_dict)
def load_state_dict(layer: Layer, state: Mapping[str, Any], strict: bool = True) -> Any:
    own, saved, tensors = _state_dict(layer), state_dict(layer), layer._tensors()
    kept = {name: x for name, x in own.items() if name not in saved or not strict}
    _load_state_dict(layer, kept | {n: state[n] for n in state if strict or n in tensors})
    missing, excess = [n for n in saved if n not in state], [n for n in state if n not in tensors]
    return None if strict else (missing, excess)


NAMED: dict[str, Callable[[Layer], Listed[Any]]] = {
    "children": lambda layer: _once(layer._contents(), Layer),
    "modules": lambda layer: _once([("", layer), *layer._members()], Layer),
    "buffers": lambda layer: _once(layer._members(state_only=True), Tensor, but=Parameter),
}


def attach() -> None:
    methods: dict[str, Any] = {
        **{f.__name__: f for f in (apply, to, requires_grad_, register_buffer, state_dict)},
        "load_state_dict": load_state_dict,
        **dict.fromkeys(("add_module", "register_parameter"), lambda *given: setattr(*given)),
    }
    for name, target in {"cpu": "cpu", "cuda": "cuda", "float": "float32", "double": float}.items():
        methods[name] = functools.partialmethod(to, target)
    for name, pairs in NAMED.items():
        methods[f"named_{name}"] = pairs
        methods[name] = lambda layer, pairs=pairs: Listed(member for _, member in pairs(layer))
    for name, method in methods.items():
        setattr(Layer, name, method)
    setattr(nn.Sequential, "__setitem__", replace)  # noqa: B010
    for name in CALLING:
        setattr(nn, name, type(name, (_Calling,), {"__module__": nn.__name__}))
    sys.modules["minnn.nn.functional"] = vars(nn)["functional"] = functional
