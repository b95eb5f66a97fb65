"""PyTorch's functions of a tensor. Each of them is a method too."""

import math
from typing import Any, NoReturn

import numpy as np

from minnn.functional import algebra, arranging, choosing, elementwise, extras, statistics
from minnn.functional.extras import cos, log1p, log2, log10, sin
from minnn.ops import checks
from minnn.spellings.keywords import spelled
from minnn.tensor import Tensor

__all__ = [
    "add", "all", "allclose", "any", "argmin", "argsort", "bmm", "cat", "ceil", "chunk", "clip",
    "concat", "cos", "div", "dot", "eq", "equal", "flatten", "flip", "floor", "ge", "gt",
    "histogram", "index_select", "isfinite", "isnan", "le", "log1p", "log2", "log10", "logsumexp",
    "lt", "masked_fill", "mm", "mul", "ne", "neg", "nonzero", "numel", "outer", "permute", "pow",
    "repeat_interleave", "round", "rsqrt", "scatter", "sin", "squeeze", "sub", "t", "tile",
    "transpose", "unbind", "unsqueeze",
]  # fmt: skip

cat = concat = spelled(algebra.concatenate)
clip, repeat_interleave = statistics.clamp, spelled(algebra.repeat)
mul, div, pow, neg = elementwise.hadamard, elementwise.divide, elementwise.power, Tensor.__neg__
logsumexp = spelled(extras.logsumexp)
mm = bmm = dot = algebra.matmul
eq, ne, lt, le, gt, ge = (getattr(Tensor, f"__{n}__") for n in ("eq", "ne", "lt", "le", "gt", "ge"))
round, floor, ceil = map(extras.on_host, (np.rint, np.floor, np.ceil))


def one(given: tuple[Any, ...]) -> Any:
    """PyTorch takes lengths and axes one by one, or in a tuple."""
    return given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given


def read_only(x: Tensor, result: Tensor) -> Tensor:
    """In PyTorch ``result`` may share x's memory. A write to it raises, so that it is not lost."""

    def refuse(piece: Tensor) -> NoReturn:
        raise RuntimeError("write to the weight itself, or to a clone() of this tensor")

    return x._piece(result, refuse)


def add(a: Any, b: Any, *, alpha: float = 1, out: Tensor | None = None) -> Tensor:
    """``a + b``, or with ``alpha``, ``a + alpha * b``."""
    if alpha != 1:
        b = b * alpha if isinstance(b, Tensor) else np.multiply(b, alpha)
    return elementwise.add(a, b, out=out)


def sub(a: Any, b: Any, *, alpha: float = 1) -> Tensor:
    return add(a, b, alpha=-alpha)


def rsqrt(x: Tensor) -> Tensor:
    return 1 / elementwise.sqrt(x)


def outer(a: Tensor, b: Tensor) -> Tensor:
    return a.reshape(len(a), 1) * b.reshape(len(b))


def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return elementwise.where(mask, value, x).astype(x.dtype)


def isnan(x: Tensor) -> Any:
    return x != x


def isfinite(x: Tensor) -> Tensor:
    return (x > -math.inf) & (x < math.inf)


def nonzero(x: Tensor) -> Tensor:
    return Tensor(np.argwhere(x._read()), device=x.device)


def histogram(x: Tensor, bins: int = 100, *, density: Any = False) -> tuple[Tensor, ...]:
    return tuple(Tensor(a, x.dtype) for a in np.histogram(x._read(), bins, density=density))


def numel(x: Tensor) -> int:
    return int(x.size)


def equal(a: Tensor, b: Tensor) -> bool:
    return np.array_equal(a._read(), b._read())


def allclose(a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return np.allclose(a._read(), b._read(), rtol, atol)


@spelled
def any(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return algebra.sum(x != 0, axis, keepdims) > 0


@spelled
def all(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return ~any(x == 0, axis, keepdims)


@spelled
def argmin(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return (-x).argmax(axis, keepdims)


def argsort(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    return choosing.sort(x, dim, descending).indices


def transpose(x: Any, axes: Any = None, other: int | None = None, **out: Any) -> Tensor:
    """Reorder the axes: axis i of the result is axis ``axes[i]`` of x. By default, reverse them.

    ``transpose(x, a, b)`` exchanges two axes, as in PyTorch.
    """
    if other is None:
        return algebra.transpose(x, axes, **out)
    return arranging.swapaxes(x, axes, other, **out)


def t(x: Tensor) -> Tensor:
    return algebra.transpose(x, (1, 0) if x.ndim > 1 else None)


def permute(x: Tensor, *order: Any, dims: Any = None) -> Tensor:
    return algebra.transpose(x, dims or one(order))


def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = x.shape or (1,)
    first, last = (checks.axis("flatten", axis, shape) for axis in (start_dim, end_dim))
    return x.reshape(*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


def unsqueeze(x: Tensor, dim: int) -> Tensor:
    axis = checks.axis("unsqueeze", dim, (*x.shape, 1))
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(x: Tensor, dim: Any = None) -> Tensor:
    axes = checks.axes("squeeze", dim, x.shape or (1,))
    return x.reshape([n for axis, n in enumerate(x.shape) if n != 1 or axis not in axes])


def chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    return arranging.split(x, math.ceil(x.size(dim) / chunks), dim)


def unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(squeeze(part, dim) for part in arranging.split(x, 1, dim))


def flip(x: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    turned = checks.axes("flip", dims or one(axes), x.shape)
    return x[tuple(slice(None, None, -1 if n in turned else 1) for n in range(x.ndim))].clone()


def tile(x: Tensor, *counts: Any) -> Tensor:
    counts = (1,) * (x.ndim - len(one(counts))) + tuple(one(counts))
    shape = np.array((1,) * (len(counts) - x.ndim) + x.shape, int)
    spaced = x.reshape(np.column_stack([np.ones_like(shape), shape]).ravel().tolist())
    repeated = algebra.broadcast_to(spaced, np.column_stack([counts, shape]).ravel().tolist())
    return repeated.reshape((shape * counts).tolist()).clone()


def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return x[(slice(None),) * checks.axis("index_select", dim, x.shape) + (index.reshape(-1),)]


def scatter(x: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Tensor:
    result, src = x.clone(), value if src is None else src
    index = index.reshape(index.shape or (1,))
    part = src[tuple(map(slice, index.shape))] if isinstance(src, Tensor) else src
    result[choosing.key_along("scatter", x, dim, index)] = part
    return result
