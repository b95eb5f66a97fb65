"""Cutting rows into batches and into parts. Results stay on the device of their input."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from minnn import randomness
from minnn.backends import backend_for
from minnn.backends.interface import Array
from minnn.errors import ShapeError
from minnn.ops import checks
from minnn.tensor import Operand, Tensor, as_tensor, wrap


def batches(
    *tensors: Operand, batch_size: int, shuffle: bool = False
) -> Iterator[tuple[Tensor, ...]]:
    """Go once through the rows, giving a tuple with a batch of each tensor at a time.

    The last batch may be short. A lone last row joins the batch before it, unless ``batch_size``
    is 1, because batch norm cannot train on a single row.
    """
    aligned = same_rows("batches", *tensors)
    rows, device = len(aligned[0]), aligned[0]._array.device
    parts = spans(rows, checks.count("batches", "batch_size", batch_size))
    order = shuffled(rows, device) if shuffle else None
    return (take(aligned, part if order is None else order[part]) for part in parts)


def split(*tensors: Operand, fraction: float = 0.1) -> tuple[tuple[Tensor, ...], ...]:
    """Hold out a random ``fraction`` of the rows: ``(x, y), (x_val, y_val) = split(x, y)``."""
    aligned = same_rows("split", *tensors)
    rows = len(aligned[0])
    if not 0 < fraction < 1 or not 0 < (held := round(rows * fraction)) < rows:
        raise ValueError(f"split: a fraction of {fraction} of {rows} rows leaves one part empty")
    order = shuffled(rows, aligned[0].device)
    return take(aligned, order[held:]), take(aligned, order[:held])


def same_rows(name: str, *operands: Operand) -> list[Tensor]:
    """The operands as tensors, checked to be on one device and to have one row per example."""
    tensors = [as_tensor(operand) for operand in operands]
    if len({tensor.shape[:1] for tensor in tensors}) != 1 or not tensors[0].ndim:
        shapes = [tensor.shape for tensor in tensors]
        raise ShapeError(f"{name}: expected tensors with the same number of rows, got {shapes}")
    checks.same_device(name, *[tensor._array.device for tensor in tensors])
    return tensors


def spans(rows: int, batch_size: int) -> list[slice]:
    """Where each batch lies among the rows."""
    edges = [*range(0, rows, batch_size), rows]
    if batch_size > 1 and rows > 1 and rows % batch_size == 1:
        del edges[-2]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def shuffled(rows: int, device: str) -> Array:
    """The row numbers in a random order, sent to the device once for the whole epoch."""
    order = randomness.stream().generator.permutation(np.arange(rows, dtype=np.int64))
    return backend_for(device).from_host(order, device)


def take(tensors: Sequence[Tensor], rows: Array | slice) -> tuple[Tensor, ...]:
    """The same rows of each tensor. Row numbers come from us, so they need no check."""
    taken = []
    for tensor in tensors:
        if tensor._node is None and not isinstance(rows, slice):
            taken.append(wrap(backend_for(rows.device).take_rows(tensor._array, rows)))
        else:
            taken.append(tensor[rows].clone())
    return tuple(taken)
