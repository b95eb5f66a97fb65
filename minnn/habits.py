"""Advice for habits from PyTorch, Keras and NumPy that minnn does not share.

This file stands beside the library, and attaches its advice from outside.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from minnn import nn, optim
from minnn.tensor import Tensor


def _each(names: str, advice: str) -> dict[str, str]:
    """The same advice for several names. ``{}`` in it stands for the name, less a final ``_``."""
    return {name: advice.replace("{}", name.rstrip("_")) for name in names.split()}


_TYPES = {"float": "float32", "double": "float64", "long": "int64", "int": "int32", "bool": "bool"}
_TO_NUMPY = "for the values alone, without gradients, x.to_host().numpy()"

#: For both ``x.name()`` and ``minnn.name(x)``.
OPS = {
    **_each("unsqueeze expand_dims", "write x[None] or x[:, None]"),
    "squeeze": "write x[0], x[:, 0] or x.reshape(...)",
    **_each("flatten ravel", "write x.reshape(-1), or x.reshape(len(x), -1) to keep the batch"),
    **_each("permute swapaxes", "write minnn.transpose(x, axes)"),
    **_each("mm bmm dot", "write a @ b"),
    **_each("mul multiply", "write a * b"),
    **_each("clamp clip", "write minnn.minimum(minnn.maximum(x, low), high)"),
    **_each("std var", "the variance is ((x - x.mean()) ** 2).mean()"),
    "any": "write mask.max()",
    "all": "write mask.min()",
    "argmin": "write (-x).argmax(axis)",
    "pow": "write a ** b",
    "eq": "write a == b",
    "isnan": "write x != x, or find the cause with minnn.detect_nan()",
}
TENSOR = {
    **OPS,
    **{name: f'write x.astype("{dtype}")' for name, dtype in _TYPES.items()},
    **_each(
        "relu sigmoid tanh exp log sqrt square abs sign norm softmax log_softmax matmul transpose "
        "repeat add",
        "it is a function, minnn.{}(x, ...)",
    ),
    **_each(
        "add_ sub_ mul_ div_",
        "write x += y, x -= y, x *= y or x /= y; for a weight, under `with minnn.no_grad():`",
    ),
    **_each("normal_ uniform_", "write nn.init.{}_(x)"),
    **_each("values indices", "max(axis=) gives only values; argmax(axis) gives the positions"),
    "cuda": 'write x = x.to_device("cuda")',
    "cpu": "write x = x.to_host()",
    "to": "write x = x.to_device(device), or x = x.astype(dtype)",
    "type": "write x.astype(dtype)",
    "view": "write x.reshape(...)",
    "expand": "write minnn.broadcast_to(x, shape)",
    "contiguous": "leave it out; reshape works on any tensor",
    "t": "write x.T",
    "dim": "write x.ndim",
    "numel": "write x.size",
    "tolist": "write x.to_host().numpy().tolist()",
    "copy": "write x.clone()",
    "copy_": "write x[...] = values",
    "fill_": "write x.fill(value)",
    "zero_": "write x.fill(0); to clear a gradient, w.grad = None",
    "requires_grad_": "write x.requires_grad = True",
    "grad_fn": "print(x) names its op, and minnn.plot.graph(x) draws them all",
    "is_cuda": 'write x.device == "cuda"',
    "data": "read with x.detach(); change a weight under `with minnn.no_grad():`, as in w -= step "
    "or w[...] = values",
}
LAYER = {
    **_each("fit evaluate predict", "it is a function, minnn.{}(model, x, ...)"),
    **_each("save load", "it is a function, minnn.{}(path, model)"),
    **_each("children modules named_children named_modules", "loop over a Sequential, or print it"),
    **_each("add append add_module", "gather the layers in a list, then nn.Sequential(*layers)"),
    **_each("register_buffer register_parameter", "assign it to an attribute, self.name = ..."),
    "cuda": 'write model.to_device("cuda")',
    "cpu": "write model.to_host()",
    "to": "write model.to_device(device)",
    "compile": "pass the loss and the optimizer to minnn.fit",
    "backward": "call it on the loss, loss.backward()",
    "requires_grad_": "set p.requires_grad = False for each p in model.parameters()",
}
OPTIMIZER = {
    "param_groups": "read or set optimizer.lr; the tensors are optimizer.params",
    "learning_rate": "it is optimizer.lr",
}
MODULES = {
    "minnn": {
        **OPS,
        **_each("from_numpy as_tensor array FloatTensor LongTensor", "write minnn.Tensor(data)"),
        **_each("float32 float64 int32 int64 uint8", 'name the type, as in dtype="{}"'),
        **{name: f'name the type, as in dtype="{dtype}"' for name, dtype in _TYPES.items()},
        **_each("randn randn_like", "write minnn.normal((rows, columns))"),
        **_each("rand rand_like random", "write minnn.uniform((rows, columns))"),
        **_each("randint randperm linspace eye", "make it in NumPy, then minnn.Tensor(array)"),
        **_each("cat concat", "write minnn.concatenate([a, b], axis)"),
        **_each("cuda device", 'a device is "cpu", "cuda" or "sim"; minnn.devices() lists yours'),
        **_each("Linear Conv2d Sequential Layer Parameter", "it is minnn.nn.{}"),
        **_each("SGD Adam", "it is minnn.optim.{}"),
        "stack": "write minnn.concatenate([a[None], b[None]])",
        "ones_like": "write minnn.zeros_like(x) + 1",
        "utils": "for a DataLoader, write minnn.data.batches(x, y, batch_size=64, shuffle=True)",
        "seed": "write minnn.manual_seed(0)",
    },
    "minnn.nn": {
        **_each("ModuleList ModuleDict ParameterList", "a plain list or dict attribute is enough"),
        **_each("LeakyReLU GELU ELU SiLU", "make it with minnn.elementwise(formula, derivative)"),
        "Module": "subclass nn.Layer",
        "functional": "its functions are in minnn itself, as in minnn.relu(x)",
        "Dense": "write nn.Linear(in_features, out_features)",
    },
    "minnn.optim": {
        **_each("AdamW RMSprop Adagrad", "use SGD or Adam, or subclass optim.Optimizer"),
        "lr_scheduler": "pass a schedule as lr=: linear_decay, cosine_decay or step_decay",
    },
}
KEYWORDS = {
    **_each(
        "dtype out",
        "keep the result, and convert with astype. NumPy's functions, such as np.mean(x), pass it "
        f"too: write x.mean() or minnn.mean(x), or {_TO_NUMPY}",
    ),
    **_each("start_dim end_dim", "it keeps the first axis; for anything else, x.reshape(...)"),
    "dim": "write axis=",
    "keepdim": "write keepdims=",
    "size": "the shape comes first, as in minnn.normal((2, 3))",
    "inplace": "leave it out; tensors are never overwritten",
    "reduction": "a loss is always the mean; multiply it by the number of terms for the sum",
    "device": "make the layer, then model.to_device(device)",
    "activation": "put a layer such as nn.ReLU() after it",
}
#: For positional arguments that a function cannot take.
CALLS = {
    "transpose": "list all the axes in their new order, as in transpose(x, (1, 0))",
    "reshape": "the shape is one argument, as in reshape(x, (3, 2))",
    "train": "this only switches the mode; to train, call minnn.fit(model, x, y, ...)",
    "eval": "this only switches the mode; to measure, call minnn.evaluate(model, x, y)",
}


class Instead:
    """An attribute that does not exist, and whose error says what to write."""

    def __init__(self, name: str, advice: str) -> None:
        self.message = f"has no .{name}: {advice}"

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


def _remainder(self: Tensor, other: object) -> NoReturn:
    raise TypeError("there is no % or // on tensors: write minnn.Tensor(x.to_host().numpy() % 2)")


class Size(int):
    """The number of elements, which in PyTorch is a method that gives the shape."""

    __slots__ = ()

    def __call__(self, *axis: object, **named: object) -> NoReturn:
        raise TypeError("size is the number of elements, not a method: write x.shape or x.shape[0]")


class TensorModule(ModuleType):
    """``minnn.tensor`` is the file that defines Tensor, and in PyTorch the way to make one."""

    def __call__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("minnn.tensor is a module: write minnn.Tensor(data), with a capital T")


def missing_from(module: str) -> Callable[[str], NoReturn]:
    """A ``__getattr__`` for one of the ``MODULES``."""

    def missing(name: str) -> NoReturn:
        advice = f": {MODULES[module][name]}" if name in MODULES[module] else ""
        raise AttributeError(f"module {module!r} has no attribute {name!r}{advice}")

    return missing


def advised[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """When a call fails because of a known habit, say what to write."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except TypeError, ValueError:
            if advice := _advice(function, arguments, options):
                raise TypeError(advice) from None
            raise

    return call


def _advice(function: Any, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> str | None:
    parameters, name = inspect.signature(function).parameters, function.__name__
    second = arguments[1] if len(arguments) > 1 else None
    if name == "__init__":
        name = type(arguments[0]).__name__
        if isinstance(second, Tensor) or (isinstance(second, np.ndarray) and second.ndim > 1):
            return f"{name} is a class: make the layer first, then call it, as in {name}(...)(x)"
    for keyword in options:
        if keyword not in parameters and keyword in KEYWORDS:
            return f"{name} has no {keyword}=: {KEYWORDS[keyword]}"
    positional = [each for each in parameters.values() if each.kind is not each.KEYWORD_ONLY]
    if name in CALLS and len(arguments) > len(positional):
        return f"{name}: {CALLS[name]}"
    return None


def shape_first[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Refuse ``normal(2, 3)``: like ``zeros(2, 3)`` it reads as a shape, but 3 is the mean."""
    name, setting = function.__name__, list(inspect.signature(function).parameters)[1]

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        if len(arguments) > 1 and all(isinstance(n, Integral) and int(n) > 0 for n in arguments):
            raise TypeError(
                f"{name}{arguments} could mean two things: for that shape, write "
                f"{name}({arguments}); otherwise {name}({arguments[0]}, {setting}={arguments[1]})"
            )
        if any(isinstance(each, tuple | list) for each in arguments[1:]):
            raise TypeError(f"{name}: the shape comes first, as in {name}((2, 3), {setting}=...)")
        return function(*arguments, **options)

    return advised(call)


def attach(package: ModuleType) -> None:
    for owner, advice, kind in [
        (Tensor, TENSOR, Never), (nn.Layer, LAYER, Instead),
        (optim.SGD, OPTIMIZER, Never), (optim.Adam, OPTIMIZER, Never),
    ]:  # fmt: skip
        for name, text in advice.items():
            setattr(owner, name, kind(name, text))
        setattr(owner, "__dir__", _listed)  # noqa: B010
    special = {"__round__": _round, "__mod__": _remainder, "__floordiv__": _remainder}
    for name, method in special.items():
        setattr(Tensor, name, method)
    setattr(Tensor, "size", property(lambda x: Size(x._array.size), doc=Tensor.size.__doc__))  # noqa: B010
    for module in (nn, optim):
        setattr(module, "__getattr__", missing_from(module.__name__))  # noqa: B010
    package.tensor.__class__ = TensorModule
    layers = "Softmax LogSoftmax Dropout Conv2d MaxPool2d BatchNorm1d BatchNorm2d"
    for place, names in [
        (Tensor, "sum mean argmax"),
        (nn.Layer, "train eval"),
        (package, "transpose sum mean argmax norm reshape repeat concatenate softmax log_softmax"),
        *((getattr(nn, name), "__init__") for name in layers.split()),
    ]:
        for name in names.split():
            setattr(place, name, advised(getattr(place, name)))
    for name in ("uniform", "normal", "bernoulli"):
        setattr(package, name, shape_first(getattr(package, name)))
