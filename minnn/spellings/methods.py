"""PyTorch's methods of a tensor."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from minnn import dtypes
from minnn.autograd import no_grad
from minnn.functional import algebra, creation, extras
from minnn.nn import init
from minnn.spellings import functions, making
from minnn.spellings.functions import one, read_only
from minnn.spellings.keywords import device, spelled
from minnn.tensor import Tensor

#: minnn's own functions that are methods too, as are all those of ``functions.py`` but ``cat``.
OWN = """abs broadcast_to clamp cumsum exp gather log log_softmax matmul maximum minimum multinomial
norm relu roll sigmoid sign softmax sort split sqrt square std swapaxes tanh topk tril triu var"""
#: These also have a form that ends in ``_``, which writes the result to the tensor.
WRITING = """abs add clamp clip div exp masked_fill mul neg pow relu scatter sigmoid sqrt sub tanh
tril triu"""


def destination(*given: Any, **named: Any) -> tuple[str | None, Any]:
    """The device and the type that ``to`` is asked for. Either may be None."""
    if unknown := named.keys() - {"device", "dtype", "non_blocking"}:
        raise TypeError(f"to: there is no {unknown.pop()}=; give a device, a type, or both")
    place = kind = None
    for each in (*given, named.get("device"), named.get("dtype")):
        if isinstance(each, Tensor):
            place, kind = each.device, each.dtype
        elif isinstance(each, str) and each not in dtypes.NAMES:
            place = device(each)
        elif each is not None:
            kind = dtypes.checked(each)
    return place, kind


def to(x: Tensor, *given: Any, **named: Any) -> Tensor:
    place, kind = destination(*given, **named)
    x = x if kind is None or kind == x.dtype else x.astype(kind)
    return x if place in (None, x.device) else x.to_device(str(place))


def expand(x: Tensor, *lengths: Any) -> Tensor:
    asked = one(lengths)
    shape = [x.shape[axis - len(asked)] if n == -1 else n for axis, n in enumerate(asked)]
    return read_only(x, algebra.broadcast_to(x, shape))


def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    x.requires_grad = requires_grad
    return x


def detach_(x: Tensor) -> Tensor:
    if not x._is_leaf():
        x._node = None
    return requires_grad_(x, False)


def set_data(x: Tensor, values: Tensor) -> None:
    if values.dtype != x.dtype:
        raise TypeError(f"data: a tensor of {x.dtype} cannot become {values.dtype}; use to()")
    node, leaf = x._node, x._is_leaf()
    with no_grad():
        x._assign("data", values.detach())
    if not leaf:  # a computed tensor keeps its place in the graph
        x._node = node


def _writing(name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *arguments, **options: x._assign(name, function(x, *arguments, **options))


def _new(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *given, **named: make(*given, **{"dtype": x.dtype, "device": x.device} | named)


METHODS: dict[str, Any] = {
    **{name: spelled(getattr(Tensor, name)) for name in ("sum", "mean", "argmax")},
    **{
        name: functools.partialmethod(to, getattr(making, name))
        for name in ("float", "double", "int", "long", "bool")
    },
    "to": to,
    "cpu": functools.partialmethod(to, "cpu"),
    "cuda": lambda x, place="cuda", **named: to(x, place, **named),
    "type": lambda x, dtype: to(x, dtypes.checked(dtype)),
    "type_as": to,
    "view": Tensor.reshape,
    "view_as": lambda x, other: x.reshape(other.shape),
    "expand": expand,
    "expand_as": lambda x, other: expand(x, other.shape),
    "repeat": functions.tile,
    "contiguous": lambda x: x if x._origin is None else read_only(x, x.clone()),
    "dim": lambda x: x.ndim,
    "nelement": functions.numel,
    "tolist": lambda x: x._read().tolist(),
    "new_zeros": _new(making.empty),
    "new_ones": _new(making.ones),
    "new_full": _new(spelled(creation.full)),
    "new_tensor": _new(making.tensor),
    "requires_grad_": requires_grad_,
    "detach_": detach_,
    "copy_": _writing("copy_", lambda x, source: expand(to(source, x), x.shape)),
    "fill_": Tensor.fill,
    "zero_": lambda x: x.fill(0),
    "normal_": spelled(init.normal_),
    "uniform_": spelled(init.uniform_),
    "data": property(Tensor.detach, set_data),
    "mT": property(lambda x: functions.transpose(x, -2, -1)),
    "is_cuda": property(lambda x: x.device == "cuda"),
    "is_xpu": False,
    "is_leaf": property(lambda x: x._node is None or x._node.leaf),
    "grad_fn": property(lambda x: None if x.is_leaf else x._node.name),
    "__mod__": extras.on_host(np.remainder),
    "__floordiv__": extras.on_host(np.floor_divide),
}


def attach(package: ModuleType) -> None:
    names = {*OWN.split(), *functions.__all__} - {"cat", "concat"}
    methods = {name: getattr(package, name) for name in names}
    methods |= {f"{name}_": _writing(f"{name}_", methods[name]) for name in WRITING.split()}
    for name, method in (methods | METHODS).items():
        setattr(Tensor, name, method)
