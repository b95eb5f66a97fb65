"""The part of a tensor that knows nothing of gradients: its array, and the ways to read it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minnn import dtypes, habits
from minnn.backends import backend_for
from minnn.backends.interface import Array, Shape
from minnn.errors import DeviceError, ShapeError


class Values(habits.TensorHabits):
    """An array on one device. Whatever reads it gets a copy."""

    __slots__ = ("_array",)

    _array: Array

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        shape: Shape = self._array.shape
        return shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._array.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return habits.Size(self._array.size)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self.size * self.dtype.itemsize

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the elements, as NumPy's dtype."""
        dtype: dtypes.DType = self._array.dtype
        return dtype

    @property
    def device(self) -> str:
        """Where the elements are: ``"cpu"``, ``"cuda"`` or ``"sim"``."""
        return str(self._array.device)

    def __len__(self) -> int:
        if not self._array.shape:
            raise TypeError("a tensor with no axes has no length; item() gives its value")
        return int(self._array.shape[0])

    def _read(self) -> NDArray[Any]:
        return backend_for(self._array.device).to_host(self._array)

    def numpy(self) -> NDArray[Any]:
        """Return a copy as a NumPy array. The tensor must be on the host."""
        if self.device != "cpu":
            raise DeviceError(
                f"NumPy cannot read a tensor on '{self.device}': call to_host() first, "
                "as in x.to_host().numpy()"
            )
        return np.array(self._array, order="C")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor never shares its memory with NumPy: allow a copy")
        return np.asarray(self.numpy(), dtype)

    def item(self) -> Any:
        """Return the only element as a Python number, from any device."""
        if self._array.size != 1:
            raise ShapeError(
                f"item: needs exactly one element, got shape {self.shape}; "
                "reduce with sum() or mean(), or read them all with to_host().numpy()"
            )
        return self._read().item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ShapeError(
                f"a tensor of shape {self.shape} is neither true nor false: "
                "use .max() for 'any' and .min() for 'all', or minnn.where to choose by element"
            )
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"a {self.dtype} tensor of shape {self.shape} is not an integer")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)
