"""The operations that layers are made of."""

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from minnn import dtypes, randomness
from minnn.backends import backend_for
from minnn.errors import ShapeError
from minnn.functional.algebra import concatenate
from minnn.ops import activations, checks, conv, conv_plan, conv_transpose, pool, windows
from minnn.ops import dropout as masks
from minnn.ops import softmax as softmaxes
from minnn.ops.layout import along
from minnn.ops.windows import Size2d
from minnn.tensor import Operand, Tensor, apply, apply_elementwise, as_tensor, promote


def softmax(x: Operand, axis: int = -1, beta: float = 1.0) -> Tensor:
    """``exp(beta * x) / sum(exp(beta * x))`` along ``axis``: scores become probabilities."""
    beta = checks.number("softmax", "beta", beta)
    if not math.isfinite(beta):
        raise ValueError(f"softmax: beta must be finite, got {beta}")
    return apply(softmaxes.softmax, *promote(x, floats=True), axis=axis, beta=beta)


def log_softmax(x: Operand, axis: int = -1) -> Tensor:
    """``log(softmax(x))``, without the underflow of taking one after the other."""
    return apply(softmaxes.log_softmax, *promote(x, floats=True), axis=axis)


def leaky_relu(x: Operand, negative_slope: float = 0.01) -> Tensor:
    """x above zero, and ``negative_slope * x`` elsewhere, so that no unit stops learning."""
    slope = checks.number("leaky_relu", "negative_slope", negative_slope)
    return apply_elementwise(activations.leaky_relu, x, floats=True, slope=slope)


def dropout(x: Operand, p: float = 0.5, training: bool = True) -> Tensor:
    """In training, zero each element with probability ``p`` and divide the rest by ``1 - p``."""
    if not 0 <= checks.number("dropout", "p", p) <= 1:
        raise ValueError(f"dropout: p is a probability, from 0 to 1, got {p}")
    if not training or p == 0:
        return as_tensor(x).clone()
    return apply(masks.dropout, *promote(x, floats=True), p=p, key=randomness.next_key())


def conv2d(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    stride: Size2d = 1,
    padding: Size2d = 0,
    dilation: Size2d = 1,
    algorithm: str = "auto",
) -> Tensor:
    """Slide filters (F, C, kh, kw) over images (N, C, H, W), giving (N, F, OH, OW).

    ``OH = (H + 2 * padding - dilation * (kh - 1) - 1) // stride + 1``, and OW likewise. Stride,
    padding and dilation are each a number or (down, across). A weight of shape (N, F, C, kh, kw)
    gives each sample its own filters. ``bias`` has shape (F,).

    ``algorithm`` is ``"direct"``, ``"gemm"`` or ``"implicit_gemm"`` on any device, ``"fft"`` or
    ``"fft_tiling"`` on the CPU, or ``"auto"`` to choose for each pass from the shapes.
    """
    operands = promote(x, weight, *([] if bias is None else [bias]), floats=True)
    return apply(
        conv.conv2d, *operands,
        stride=stride, padding=padding, dilation=dilation, algorithm=algorithm,
    )  # fmt: skip


def conv_transpose2d(
    x: Operand, weight: Operand, bias: Operand | None = None,
    stride: Size2d = 1, padding: Size2d = 0, output_padding: Size2d = 0,
) -> Tensor:  # fmt: skip
    """Enlarge images (N, C, H, W): each pixel adds its multiple of a filter to the result.

    ``weight`` is (C, F, kh, kw), and the result (N, F, OH, OW). That is the size which ``conv2d``
    would shrink to x's: ``OH = (H - 1) * stride - 2 * padding + kh + output_padding``.
    """
    name, (images, filters) = "conv_transpose2d", promote(x, weight, floats=True)
    if images.ndim != 4 or filters.ndim != 4 or images.shape[1] != len(filters):
        raise ShapeError(
            f"{name}: expected images (N, C, H, W) and a weight (C, F, kh, kw), got "
            f"{images.shape} and {filters.shape}"
        )
    step, border = (
        windows.pair(name, "stride", stride, 1),
        windows.pair(name, "padding", padding, 0),
    )
    extra = windows.pair(name, "output_padding", output_padding, 0)
    size = [
        (images.shape[2 + a] - 1) * step[a] - 2 * border[a] + filters.shape[2 + a] + extra[a]
        for a in (0, 1)
    ]
    if min(size) < 1 or extra[0] >= step[0] or extra[1] >= step[1]:
        raise ShapeError(f"{name}: padding must leave a pixel, and output_padding be below stride")
    y = apply(
        conv_transpose.conv_transpose2d, images, filters, stride=step, padding=border, dilation=1,
        shape=(len(images), filters.shape[1], *size), algorithm="auto",
    )  # fmt: skip
    return y if bias is None else y + as_tensor(bias).reshape(y.shape[1], 1, 1)


def conv2d_workspace(
    x: Tensor | Sequence[int],
    weight: Tensor | Sequence[int],
    stride: Size2d = 1,
    padding: Size2d = 0,
    dilation: Size2d = 1,
    algorithm: str = "auto",
    *,
    device: str | None = None,
    dtype: DTypeLike | None = None,
) -> int:
    """The bytes of scratch memory that ``conv2d`` takes going forward, beside its result.

    ``x`` and ``weight`` are tensors or just shapes; for shapes the defaults are float32 and
    ``"cpu"``. A batch that would need over 64 MiB is convolved in pieces, and this counts one.
    """
    if isinstance(x, Tensor):
        device, dtype = device or x.device, dtype or x.dtype
    shapes = [
        each.shape if isinstance(each, Tensor) else checks.new_shape("conv2d_workspace", each)
        for each in (x, weight)
    ]
    itemsize = dtypes.arithmetic([dtypes.FLOAT32, dtypes.checked(dtype or "float32")]).itemsize
    backend = backend_for(device or "cpu")
    geometry = stride, padding, dilation
    plan = conv_plan.Plan(backend, shapes[0], shapes[1], itemsize, *geometry, algorithm)
    return plan.scratch_bytes


def max_pool2d(
    x: Operand, kernel_size: Size2d, stride: Size2d | None = None, padding: Size2d = 0
) -> Tensor:
    """The largest pixel in each window of images (N, C, H, W). Padding never wins.

    The stride is the kernel's size unless given. Among equals, the first takes the gradient.
    """
    (images,) = promote(x, floats=True)
    window, border = pool.geometry("max_pool2d", images.shape, kernel_size, stride, padding)
    return apply(pool.max_pool2d, images, window=window, padding=border)


def avg_pool2d(
    x: Operand, kernel_size: Size2d, stride: Size2d | None = None, padding: Size2d = 0
) -> Tensor:
    """The mean of each window of images (N, C, H, W). Padding counts as zeros."""
    total: Tensor = promote(x, floats=True)[0]
    window, border = pool.geometry("avg_pool2d", total.shape, kernel_size, stride, padding)
    for axis, size, step, pad in zip((2, 3), window.kernel, window.stride, border, strict=True):
        total = apply(pool.window_sum, total, axis=axis, size=size, stride=step, padding=(pad, pad))
    return total / math.prod(window.kernel)


def adaptive_avg_pool2d(x: Operand, output_size: Size2d) -> Tensor:
    """Average images (N, C, H, W) of any size down to ``output_size``, in nearly equal windows."""
    x, sizes = as_tensor(x), windows.pair("adaptive_avg_pool2d", "output_size", output_size, 1)
    if x.ndim != 4:
        raise ShapeError(f"adaptive_avg_pool2d: expected images (N, C, H, W), got {x.shape}")
    for axis, size in zip((2, 3), sizes, strict=True):
        length = x.shape[axis]
        parts = [slice(i * length // size, math.ceil((i + 1) * length / size)) for i in range(size)]
        x = concatenate([x[along(axis, part)].mean(axis, keepdims=True) for part in parts], axis)
    return x


def local_response_norm(
    x: Operand, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """``x / (k + alpha * mean(x * x)) ** beta``, for x of shape (N, C, ...).

    The mean is over ``size`` neighbouring channels, with zeros beyond the first and the last.
    """
    values: Tensor = promote(x, floats=True)[0]
    size = checks.count("local_response_norm", "size", size)
    if values.ndim < 2:
        raise ShapeError(f"local_response_norm: expected shape (N, C, ...), got {values.shape}")
    padding = size // 2, (size - 1) // 2
    energy = apply(pool.window_sum, values**2, axis=1, size=size, stride=1, padding=padding)
    return values / (energy * (alpha / size) + k) ** beta
