"""The primitives: the few functions on arrays that each *backend* has its own version of.

A backend is the code for one kind of device: ``cpu/``, ``jit/`` or ``cuda/``.

Primitives check nothing. The ops above them have already checked shapes, types and devices.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

#: A NumPy array or a DeviceArray. Both have ``shape``, ``ndim``, ``size``, ``dtype`` and
#: ``device``, and ``reshape``, ``transpose``, ``swapaxes``, ``T`` and slicing.
type Array = Any
type Shape = tuple[int, ...]
type Pair = tuple[int, int]
#: Plain elementwise NumPy. "cpu" calls it; the other devices trace it into one kernel.
type Formula = Callable[..., Any]
#: Turns the gradient of an op's result into the gradient of one of its inputs.
type Gradient = Callable[[Array], Array]


class Window(NamedTuple):
    """How a filter or a pool slides over an image. Each field is (down, across)."""

    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    border: Pair = (0, 0)  # how much of a padded image is zeros, which an algorithm may skip
    spacing: Pair = (1, 1)  # the pixels inside that border lie this far apart, with zeros between

    def span(self, axis: int) -> int:
        """How many pixels one window covers, counting the gaps of a dilation."""
        return (self.kernel[axis] - 1) * self.dilation[axis] + 1

    def places(self, image: Shape) -> Pair:
        """How many windows fit down and across an (..., H, W) shape."""
        down = (image[-2] - self.span(0)) // self.stride[0] + 1
        return down, (image[-1] - self.span(1)) // self.stride[1] + 1

    def tap(self, axis: int, number: int, places: int) -> slice:
        """The pixels that element ``number`` of the kernel meets, over all the windows."""
        first, step = number * self.dilation[axis], self.stride[axis]
        return slice(first, first + (places - 1) * step + 1, step)

    def pixels(self, u: int, v: int, image: Shape) -> tuple[Any, ...]:
        """The key that takes, from an (..., H, W) array, what kernel element (u, v) meets."""
        down, across = self.places(image)
        return ..., self.tap(0, u, down), self.tap(1, v, across)


class Convolution(NamedTuple):
    """One way to slide (F, C, kh, kw) filters over (N, C, H, W) images that are already padded.

    Both gradients are convolutions too, so ``convolve`` can serve all three passes
    (see ``ops/conv.py``).
    """

    #: (x, weight, bias, window) to the result.
    convolve: Callable[[Array, Array, Array | None, Window], Array]
    #: (x's shape, weight's shape, window) to the elements of scratch that ``convolve`` needs.
    scratch: Callable[[Shape, Shape, Window], int]
    #: (x, grad, window) to the weight's gradient, if the algorithm has its own way to that.
    weight_gradient: Callable[[Array, Array, Window], Array] | None = None


class Backend(Protocol):
    """What a device must be able to do. Each backend is a module with these functions."""

    # layout
    def from_host(self, values: NDArray[Any], device: str) -> Array:
        """The values on ``device``. The caller gives the array up."""

    def to_host(self, x: Array) -> NDArray[Any]:
        """The values as a NumPy array that nobody may write."""

    def synchronize(self, device: str) -> None:
        """Wait for the device."""

    def full(self, shape: Shape, value: Any, dtype: np.dtype[Any], device: str) -> Array:
        """A new array of one value."""

    def empty_like(self, x: Array, shape: Shape | None = None) -> Array:
        """A new array of the type and device of ``x``, to be written."""

    def full_like(self, x: Array, value: Any, shape: Shape | None = None) -> Array:
        """The same, filled."""

    def positions_like(self, x: Array) -> Array:
        """0, 1, 2, ... as uint32, in row-major order over the shape of ``x``."""

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        """``x`` repeated along new axes and axes of length 1."""

    def copy_into(self, private: Array, x: Array) -> None:
        """Broadcast ``x`` into an array, or a view of one, that no tensor can see yet."""

    def take_rows(self, x: Array, rows: Array) -> Array:
        """``x[rows]``, for a vector of rows."""

    def put_rows(self, private: Array, rows: Array, x: Array, add: bool) -> None:
        """``private[row] = x[i]``, or ``+=``, for each of the rows in turn."""

    def check_range(self, x: Array, low: int, high: int, error: Exception) -> None:
        """Raise ``error`` unless low <= x < high: at the latest when a value is next read."""

    # elementwise
    def map(self, formula: Formula, *operands: Array) -> Array:
        """``formula(*operands)``, with broadcasting. An operand may be a NumPy scalar."""

    def update(
        self,
        formula: Formula,
        weight: Array,
        grad: Array,
        state: Sequence[Array],
        settings: Sequence[Any],
    ) -> list[Array]:
        """The new weight and state: what ``formula(weight, grad, *state, *settings)`` returns."""

    def astype(self, x: Array, dtype: np.dtype[Any]) -> Array:
        """``x`` in another type."""

    # reduce
    def reduce(self, combine: np.ufunc, x: Array, axes: Shape) -> Array:
        """Fold ``axes`` to length 1 with ``np.add``, ``np.maximum`` or ``np.minimum``."""

    def find(self, combine: np.ufunc, x: Array) -> Array:
        """Where, along the last axis, the first maximum or minimum is."""

    # matmul
    def matmul(self, a: Array, b: Array, bias: Array | None = None) -> Array:
        """``a @ b + bias``, for matrices or stacks of them."""

    # softmax
    def softmax(self, x: Array, axis: int, beta: float, log: bool) -> Array:
        """The softmax of ``beta * x`` along an axis, or its logarithm."""

    def one_hot(self, labels: Array, classes: int, dtype: np.dtype[Any], error: Exception) -> Array:
        """Rows of 0 with a 1 at each label. A label out of range raises as in ``check_range``."""

    # conv
    @property
    def PAD_COPIES(self) -> bool:
        """Whether ``pad`` makes a copy even where it adds no zeros."""

    def pad(self, x: Array, shape: Shape, inside: tuple[Any, ...]) -> Array:
        """Zeros of ``shape``, with the images ``x`` at the slices ``inside``, to be convolved."""

    @property
    def CONVOLUTIONS(self) -> Mapping[str, Convolution]:
        """The convolution algorithms, by name."""

    def choose_convolution(self, direction: str, x: Shape, weight: Shape, window: Window) -> str:
        """The fastest of them for the "forward", "input" or "weight" pass, from shapes alone."""

    # pool
    def max_pool(self, x: Array, window: Window, padding: Pair) -> tuple[Array, Gradient]:
        """The maximum of each window, and the function that sends gradients to the winners."""
