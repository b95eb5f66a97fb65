"""An array in device memory."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from minnn.backends.interface import Shape, Window
from minnn.dtypes import DType


class DeviceArray:
    """Element (i, j, ...) is at ``offset + i * strides[0] + j * strides[1] + ...`` in the buffer.

    As in NumPy, transposing, slicing and broadcasting only change those numbers. Kernels are
    handed the strides with the array, so ``matmul(a.T, b)`` copies nothing.
    """

    __slots__ = (
        "buffer", "device", "dtype", "ndim", "offset", "runtime", "shape", "size", "strides",
    )  # fmt: skip

    def __init__(
        self, buffer: Any, dtype: DType, shape: Shape, strides: Shape, offset: int = 0
    ) -> None:
        self.buffer, self.dtype, self.runtime = buffer, dtype, buffer.runtime
        self.device: str = buffer.runtime.device
        self.shape, self.strides, self.offset = shape, strides, offset
        self.ndim, self.size = len(shape), math.prod(shape)

    @property
    def base(self) -> Any:
        """NumPy's name for the memory that an array is a view of."""
        return self.buffer

    def view(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> DeviceArray:
        return DeviceArray(
            self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset + shift
        )

    def whole_buffer(self) -> DeviceArray:
        """The buffer as a vector, for a kernel that works out offsets for itself."""
        return DeviceArray(self.buffer, self.dtype, (self.buffer.size,), (1,))

    def transpose(self, order: Sequence[int]) -> DeviceArray:
        return self.view([self.shape[a] for a in order], [self.strides[a] for a in order])

    def swapaxes(self, first: int, second: int) -> DeviceArray:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    @property
    def T(self) -> DeviceArray:
        return self.view(self.shape[::-1], self.strides[::-1])

    def broadcast_to(self, shape: Shape) -> DeviceArray:
        """A stride of 0 makes every position along an axis read the same element."""
        if shape == self.shape:
            return self
        return self.view(shape, broadcast_strides(self.shape, self.strides, len(shape)))

    def windows(self, window: Window) -> DeviceArray:
        """Every window of these images, as a view of shape (N, OH, OW, C, kh, kw)."""
        sample, channel, down, across = self.strides
        (sy, sx), (dy, dx) = window.stride, window.dilation
        return self.view(
            (self.shape[0], *window.places(self.shape), self.shape[1], *window.kernel),
            (sample, down * sy, across * sx, channel, down * dy, across * dx),
        )

    def __getitem__(self, key: Any) -> DeviceArray:
        return self.view(*_sliced(self.shape, self.strides, key))

    def reshape(self, shape: int | Shape) -> DeviceArray:
        """A view if strides can describe the new shape, and otherwise a copy."""
        if isinstance(shape, int):
            shape = (self.size if shape == -1 else shape,)
        if shape == self.shape:
            return self
        if (strides := _reshaped(self.shape, self.strides, shape)) is None:
            return self.contiguous().reshape(shape)
        return self.view(shape, strides)

    def contiguous(self) -> DeviceArray:
        """The same elements side by side in row-major order: this array, if they already are."""
        if self.strides == row_major(self.shape):
            return self
        if _reshaped(self.shape, self.strides, (self.size,)) == (1,):
            return self.view(self.shape, row_major(self.shape))
        copy: DeviceArray = self.runtime.empty(self.shape, self.dtype)
        self.runtime.copy_into(copy, self)
        return copy


# A step asks these same few questions again and again, so their answers are remembered.


@functools.lru_cache(maxsize=4096)
def _sliced(whole: Shape, steps: Shape, key: Any) -> tuple[Shape, Shape, int]:
    """The shape, strides and offset of what a key of integers and slices takes from an array."""
    parts = list(key) if isinstance(key, tuple) else [key]
    skipped = len(whole) - sum(part is not None and part is not ... for part in parts)
    if skipped < 0 or parts.count(...) > 1:
        raise IndexError(f"too many indices for a tensor of shape {whole}")
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * skipped
    shape, strides, shift, axis = [], [], 0, 0
    for part in parts:
        if part is None:
            shape.append(1)
            strides.append(1)
            continue
        length, stride = whole[axis], steps[axis]
        if isinstance(part, slice):
            chosen = range(length)[part]
            shape.append(len(chosen))
            strides.append(chosen.step * stride)
            shift += chosen.start * stride
        elif -length <= part < length:
            shift += operator.index(part) % length * stride
        else:
            raise IndexError(f"index {part} is out of bounds for axis {axis} with size {length}")
        axis += 1
    return tuple(shape), tuple(strides), shift


@functools.lru_cache(maxsize=4096)
def _reshaped(old: Shape, old_strides: Shape, shape: Shape) -> Shape | None:
    """The strides that give the same elements in a new shape, if there are any."""
    if math.prod(old) <= 1 or old_strides == row_major(old):
        return row_major(shape)
    lengths, (steps,) = merge_axes(old, [old_strides])
    strides = []
    for length in reversed(shape):  # cut each new axis off the innermost run that is left
        if lengths[-1] == 1 and len(lengths) > 1:
            del lengths[-1], steps[-1]
        if lengths[-1] % length:
            return None
        strides.append(steps[-1])
        lengths[-1], steps[-1] = lengths[-1] // length, steps[-1] * length
    return tuple(strides[::-1])


@functools.lru_cache(maxsize=4096)
def row_major(shape: Shape) -> Shape:
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= length
    return tuple(strides[::-1])


def broadcast_strides(shape: Shape, strides: Shape, rank: int) -> Shape:
    own = (0 if length == 1 else stride for length, stride in zip(shape, strides, strict=True))
    return (0,) * (rank - len(shape)) + tuple(own)


def merge_axes(shape: Shape, layouts: Sequence[Shape]) -> tuple[list[int], list[list[int]]]:
    """The fewest axes that visit the same elements in the same order, under every layout."""
    lengths: list[int] = []
    merged: list[list[int]] = [[] for _ in layouts]
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        pairs = list(zip(merged, layouts, strict=True))
        if lengths and all(done[-1] == strides[axis] * length for done, strides in pairs):
            length *= lengths.pop()
            for done in merged:
                done.pop()
        lengths.append(length)
        for done, strides in pairs:
            done.append(strides[axis])
    return (lengths, merged) if lengths else ([1], [[1] for _ in layouts])
