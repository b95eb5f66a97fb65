"""Layers that slide a window over images of shape (N, C, H, W)."""

import math

from minnn.functional.network import (
    adaptive_avg_pool2d,
    avg_pool2d,
    conv2d,
    conv_transpose2d,
    max_pool2d,
)
from minnn.nn.basic import starting_values
from minnn.nn.layer import Layer
from minnn.ops import checks, windows
from minnn.ops.windows import Size2d
from minnn.tensor import Operand, Tensor, as_tensor


class Conv2d(Layer):
    """``conv2d`` with learnt filters, from (N, in_channels, H, W) to (N, out_channels, OH, OW).

    ``weight`` is (out_channels, in_channels, kh, kw) and ``bias`` (out_channels,). Both start
    uniform within ``1 / sqrt(in_channels * kh * kw)`` of zero. ``padding="same"`` keeps the
    size of the images.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size2d,
        stride: Size2d = 1,
        padding: Size2d | str = 0,
        dilation: Size2d = 1,
        *,
        bias: bool = True,
        algorithm: str = "auto",
    ) -> None:
        self.in_channels = checks.count("Conv2d", "in_channels", in_channels)
        self.out_channels = checks.count("Conv2d", "out_channels", out_channels)
        self.kernel_size = windows.pair("Conv2d", "kernel_size", kernel_size, 1)
        self.stride = windows.pair("Conv2d", "stride", stride, 1)
        self.dilation = windows.pair("Conv2d", "dilation", dilation, 1)
        if isinstance(padding, str):
            reach = [(k - 1) * gap for k, gap in zip(self.kernel_size, self.dilation, strict=True)]
            if padding != "same" or self.stride != (1, 1) or any(n % 2 for n in reach):
                raise TypeError("Conv2d: padding is a number; 'same' needs an odd kernel, stride 1")
            padding = [n // 2 for n in reach]
        self.padding = windows.pair("Conv2d", "padding", padding, 0)
        self.algorithm = algorithm
        shape = (out_channels, in_channels, *self.kernel_size)
        self.weight = starting_values(shape, math.prod(shape[1:]))
        self.bias = starting_values(shape[:1], math.prod(shape[1:])) if bias else None

    def forward(self, x: Operand) -> Tensor:
        x = as_tensor(x)
        checks.floats("Conv2d", x._array)
        geometry = self.stride, self.padding, self.dilation
        return conv2d(x, self.weight, self.bias, *geometry, self.algorithm)

    def _shown_settings(self) -> list[str]:
        usual = {"stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "algorithm": "auto"}
        shown = [f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"]
        return shown + [f"{n}={getattr(self, n)!r}" for n in usual if getattr(self, n) != usual[n]]


class ConvTranspose2d(Layer):
    """``conv_transpose2d`` with learnt filters, which enlarges images.

    ``weight`` is (in_channels, out_channels, kh, kw) and ``bias`` (out_channels,). Both start
    uniform within ``1 / sqrt(out_channels * kh * kw)`` of zero.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Size2d,
        stride: Size2d = 1, padding: Size2d = 0, output_padding: Size2d = 0, *, bias: bool = True,
    ) -> None:  # fmt: skip
        self.in_channels = checks.count("ConvTranspose2d", "in_channels", in_channels)
        self.out_channels = checks.count("ConvTranspose2d", "out_channels", out_channels)
        self.kernel_size = windows.pair("ConvTranspose2d", "kernel_size", kernel_size, 1)
        self.stride, self.padding, self.output_padding = stride, padding, output_padding
        shape = (in_channels, out_channels, *self.kernel_size)
        self.weight = starting_values(shape, math.prod(shape[1:]))
        self.bias = starting_values(shape[1:2], math.prod(shape[1:])) if bias else None

    def forward(self, x: Operand) -> Tensor:
        geometry = self.stride, self.padding, self.output_padding
        return conv_transpose2d(x, self.weight, self.bias, *geometry)


class _Pool(Layer):
    def __init__(self, kernel_size: Size2d, stride: Size2d | None = None, padding: Size2d = 0):
        name = type(self).__name__
        self.kernel_size = windows.pair(name, "kernel_size", kernel_size, 1)
        self.stride = windows.pair(name, "stride", kernel_size if stride is None else stride, 1)
        self.padding = windows.pair(name, "padding", padding, 0)


class MaxPool2d(_Pool):
    """The largest pixel in each window. The stride is the kernel's size unless given."""

    def forward(self, x: Operand) -> Tensor:
        return max_pool2d(x, self.kernel_size, self.stride, self.padding)


class AvgPool2d(_Pool):
    """The mean of each window. The stride is the kernel's size unless given."""

    def forward(self, x: Operand) -> Tensor:
        return avg_pool2d(x, self.kernel_size, self.stride, self.padding)


class AdaptiveAvgPool2d(Layer):
    """Averages images of any size down to ``output_size``. With 1, each channel gives its mean."""

    def __init__(self, output_size: Size2d) -> None:
        self.output_size = windows.pair("AdaptiveAvgPool2d", "output_size", output_size, 1)

    def forward(self, x: Operand) -> Tensor:
        return adaptive_avg_pool2d(x, self.output_size)
