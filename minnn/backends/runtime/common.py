"""The primitives that are the same on every compiled device: their only kernel is a copy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.backends.interface import Array, Shape
from minnn.backends.runtime import RUNTIMES
from minnn.backends.runtime.array import DeviceArray


def from_host(values: NDArray[Any], device: str) -> DeviceArray:
    return RUNTIMES[device].upload(values)


def to_host(x: DeviceArray) -> NDArray[Any]:
    values: NDArray[Any] = x.runtime.download(x)
    return values


def synchronize(device: str) -> None:
    RUNTIMES[device].synchronize()


def full(shape: Shape, value: Any, dtype: np.dtype[Any], device: str) -> DeviceArray:
    result = RUNTIMES[device].empty(shape, dtype)
    result.runtime.copy_into(result, dtype.type(value))
    return result


def empty_like(x: DeviceArray, shape: Shape | None = None) -> DeviceArray:
    result: DeviceArray = x.runtime.empty(x.shape if shape is None else shape, x.dtype)
    return result


def full_like(x: DeviceArray, value: Any, shape: Shape | None = None) -> DeviceArray:
    result = empty_like(x, shape)
    x.runtime.copy_into(result, x.dtype.type(value))
    return result


def broadcast_to(x: DeviceArray, shape: Shape) -> DeviceArray:
    return x.broadcast_to(shape)


def astype(x: DeviceArray, dtype: np.dtype[Any]) -> DeviceArray:
    """Storing a value converts it to the array's type."""
    result: DeviceArray = x.runtime.empty(x.shape, dtype)
    x.runtime.copy_into(result, x)
    return result


def destinations(weight: DeviceArray, state: Any) -> list[Array]:
    """Where an update goes: over the old values if they are a replay's, or into new arrays."""
    return [x if x.buffer.private else empty_like(x) for x in (weight, *state)]
