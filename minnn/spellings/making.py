"""PyTorch's ways to make a tensor, and its names for types and devices."""

import builtins
import functools
from collections.abc import Callable
from contextlib import contextmanager
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np

from minnn import randomness
from minnn.autograd import no_grad, recording
from minnn.backends import devices, synchronize
from minnn.functional import creation
from minnn.spellings.keywords import Generator, device, spelled
from minnn.tensor import Tensor

__all__ = [
    "FloatTensor", "Generator", "LongTensor", "Size", "accelerator", "as_tensor", "bernoulli",
    "bool", "cuda", "device", "double", "empty", "empty_like", "enable_grad", "eye", "finfo",
    "float", "float16", "float32", "float64", "from_numpy", "full_like", "inf", "inference_mode",
    "int", "int8", "int32", "int64", "is_grad_enabled", "is_tensor", "linspace", "long", "normal",
    "ones_like", "pi", "rand", "rand_like", "randint", "randn", "randn_like", "randperm",
    "set_grad_enabled", "tensor", "uint8", "uniform", "zeros_like",
]  # fmt: skip

float16, float32, float64, bool = map(np.dtype, ("float16", "float32", "float64", "bool"))
int8, uint8, int32, int64 = map(np.dtype, ("int8", "uint8", "int32", "int64"))
float, double, int, long = float32, float64, int32, int64
Size, finfo, inf, pi = tuple, np.finfo, np.inf, np.pi

cuda = SimpleNamespace(
    is_available=lambda: "cuda" in devices(),
    device_count=lambda: devices().count("cuda"),
    synchronize=synchronize,
    **dict.fromkeys(("manual_seed", "manual_seed_all"), lambda seed: None),  # the host draws
)
accelerator = SimpleNamespace(
    is_available=cuda.is_available,
    current_accelerator=lambda: device("cuda") if cuda.is_available() else None,
)
inference_mode, set_grad_enabled, is_grad_enabled = no_grad, recording.set, recording.get


@contextmanager
def enable_grad() -> Any:
    with recording.set(True):
        yield


def is_tensor(x: object) -> builtins.bool:
    return isinstance(x, Tensor)


@spelled
def tensor(data: Any, dtype: Any = None, device: Any = None, requires_grad: Any = False) -> Tensor:
    """A copy that is cut off from the graph. Unlike ``Tensor``, it keeps the type of an array."""
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if dtype is None and hasattr(first, "dtype"):
        dtype = (data if first is data else np.asarray(data)).dtype
    with no_grad():
        return Tensor(data, dtype, device or getattr(data, "device", "cpu"), requires_grad)


def from_numpy(array: Any) -> Tensor:
    return tensor(array)


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    return data.to(device, dtype) if is_tensor(data) else tensor(data, dtype, device=device)


class _Typed:
    """Makes a tensor of one type from data, or from lengths. To NumPy it stands for that type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype

    def __call__(self, *given: Any) -> Tensor:
        if all(isinstance(each, Integral) for each in given):
            return empty(given or 0, dtype=self.dtype)
        return tensor(*given, dtype=self.dtype)


def _sized(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(make)
    def sized(*lengths: Any, size: Any = None, **options: Any) -> Tensor:
        return make(creation._one(lengths) if size is None else size, **options)

    return spelled(sized)


def _like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def like(x: Any, *value: Any, **options: Any) -> Tensor:
        """A new tensor with the shape, type and device of ``x``."""
        x = x if is_tensor(x) else Tensor(x)
        return make(x.shape, *value, **{"dtype": x.dtype, "device": x.device} | options)

    return spelled(like)


FloatTensor, LongTensor = _Typed(float32), _Typed(int64)
randn, rand = _sized(creation.normal), _sized(creation.uniform)
ones, zeros = _sized(creation.ones), _sized(creation.zeros)
empty = zeros
randn_like, rand_like, empty_like, ones_like = map(_like, (randn, rand, empty, ones))
full_like = _like(spelled(creation.full))
zeros_like = functools.wraps(creation.zeros_like)(_like(creation.zeros))


@spelled
def randint(*given: Any, dtype: Any = int64, **options: Any) -> Tensor:
    *bounds, size = [*given, *(options.pop(n) for n in ("low", "high", "size") if n in options)]
    low, high = (0, *bounds) if len(bounds) == 1 else bounds
    return tensor(randomness.stream().generator.integers(low, high, tuple(size)), dtype, **options)


@spelled
def randperm(n: Any, dtype: Any = int64, **options: Any) -> Tensor:
    return tensor(randomness.stream().generator.permutation(range(n)), dtype, **options)


def linspace(start: Any, end: Any, steps: Any, dtype: Any = float32, **options: Any) -> Tensor:
    return tensor(np.linspace(start, end, steps), dtype, **options)


def eye(n: Any, m: Any = None, dtype: Any = float32, **options: Any) -> Tensor:
    return tensor(np.eye(n, m), dtype, **options)


def _shape_first(make: Callable[..., Tensor], setting: str) -> Callable[..., Tensor]:
    """minnn's own random functions take the shape first, and PyTorch's take it last or not."""
    name = make.__name__

    @functools.wraps(make)
    def call(*given: Any, **options: Any) -> Tensor:
        if name == "normal" and ("size" in options or (given and isinstance(given[-1], tuple))):
            *settings, size = (*given, options.pop("size")) if "size" in options else given
            return make(size, *settings, **options)
        if name == "bernoulli" and len(given) == 1 and is_tensor(given[0]) and not options:
            return Tensor.astype(rand_like(given[0]) < given[0], given[0].dtype)
        if len(given) > 1 and all(isinstance(n, Integral) and builtins.int(n) > 0 for n in given):
            raise TypeError(
                f"{name}{given} could mean two things: for that shape, write {name}({given}); "
                f"otherwise {name}({given[0]}, {setting}={given[1]})"
            )
        return make(*given, **options)

    return spelled(call)


normal, uniform = _shape_first(creation.normal, "mean"), _shape_first(creation.uniform, "low")
bernoulli = _shape_first(creation.bernoulli, "p")
