"""Making tensors. Random values are drawn on the host, so a seed means the same on every device."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from minnn import dtypes, randomness
from minnn.backends import backend_for
from minnn.ops import checks
from minnn.tensor import Operand, Tensor, as_tensor, wrap

type Size = int | Sequence[int]


def full(
    shape: Size,
    value: float,
    *,
    dtype: DTypeLike | None = None,
    device: str = "cpu",
    requires_grad: bool = False,
) -> Tensor:
    """A tensor with ``value`` everywhere. Without ``dtype``, the value decides the type."""
    chosen = dtypes.to_array(value, dtype, requires_grad).dtype
    scalar = dtypes.exact("full", value, chosen)
    array = backend_for(device).full(checks.new_shape("full", shape), scalar, chosen, device)
    tensor = wrap(array)
    tensor.requires_grad = requires_grad
    return tensor


def zeros(
    *shape: Size, dtype: DTypeLike | None = None, device: str = "cpu", requires_grad: bool = False
) -> Tensor:
    """A tensor of zeros: ``zeros(2, 3)`` or ``zeros((2, 3))``."""
    return full(_one(shape), 0.0, dtype=dtype, device=device, requires_grad=requires_grad)


def ones(
    *shape: Size, dtype: DTypeLike | None = None, device: str = "cpu", requires_grad: bool = False
) -> Tensor:
    """A tensor of ones: ``ones(2, 3)`` or ``ones((2, 3))``."""
    return full(_one(shape), 1.0, dtype=dtype, device=device, requires_grad=requires_grad)


def zeros_like(x: Operand) -> Tensor:
    """Zeros with the shape, type and device of ``x``."""
    x = as_tensor(x)
    return wrap(backend_for(x.device).full_like(x._array, 0))


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str = "cpu",
    requires_grad: bool = False,
) -> Tensor:
    """Evenly spaced values up to, but without, ``stop``. With one argument, from 0 up to that."""
    for value in (start, stop or 0, step):
        checks.number("arange", "a bound", value)
    if step == 0:
        raise ValueError("arange: the step cannot be 0")
    values = np.arange(0, start, step) if stop is None else np.arange(start, stop, step)
    return Tensor(values, dtype, device, requires_grad)


def uniform(
    shape: Size,
    low: float = 0.0,
    high: float = 1.0,
    *,
    dtype: DTypeLike = "float32",
    device: str = "cpu",
    requires_grad: bool = False,
) -> Tensor:
    """Random values, spread evenly from ``low`` to ``high``."""
    low, high = checks.number("uniform", "low", low), checks.number("uniform", "high", high)
    if not low <= high:
        raise ValueError(f"uniform: low must not exceed high, got {low} and {high}")
    values = randomness.uniform(checks.new_shape("uniform", shape), low, high, _real(dtype))
    return Tensor(values, dtype, device, requires_grad)


def normal(
    shape: Size,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    dtype: DTypeLike = "float32",
    device: str = "cpu",
    requires_grad: bool = False,
) -> Tensor:
    """Random values from the bell curve with this mean and standard deviation."""
    mean, std = checks.number("normal", "mean", mean), checks.number("normal", "std", std)
    if not std >= 0:
        raise ValueError(f"normal: std must be 0 or more, got {std}")
    size = checks.new_shape("normal", shape)
    values = randomness.stream().generator.standard_normal(size, _real(dtype)) * std + mean
    return Tensor(values, dtype, device, requires_grad)


def bernoulli(
    shape: Size, p: float = 0.5, *, dtype: DTypeLike = "float32", device: str = "cpu"
) -> Tensor:
    """Random values that are 1 with probability ``p``, and 0 otherwise."""
    if not 0 <= p <= 1:
        raise ValueError(f"bernoulli: p must lie in [0, 1], got {p}")
    draws = randomness.stream().generator.random(checks.new_shape("bernoulli", shape))
    return Tensor(draws < p, dtype, device)


def _one(shape: tuple[Size, ...]) -> Size:
    return shape[0] if len(shape) == 1 else checks.integers("zeros, ones", "lengths", shape)


def _real(dtype: DTypeLike) -> dtypes.DType:
    """The type that NumPy draws in."""
    if (checked := dtypes.checked(dtype)).kind != "f":
        raise TypeError(f"uniform and normal make floats, not {checked}; use astype afterwards")
    return dtypes.arithmetic([checked])
