"""Elementwise formulas. They are NumPy already, so the CPU only has to call them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minnn.backends.cpu.layout import in_order_of, memory_order
from minnn.backends.interface import Array, Formula

#: Elements per block: few enough that a formula's temporaries stay in the processor's cache.
BLOCK = 32_768


def map(formula: Formula, *operands: Array) -> Array:
    if operands[0].size > BLOCK and len(operands) > 1:
        operands = _in_one_order(operands)
    return np.asarray(formula(*operands))


def _in_one_order(operands: tuple[Array, ...]) -> tuple[Array, ...]:
    """One copy is cheaper than mixing memory orders at each step of a formula, and after it."""
    whole = [x.shape == operands[0].shape and 0 not in x.strides for x in operands]
    if sum(whole) < 2:  # a broadcast has no order of its own
        return operands
    model = operands[whole.index(True)]
    return tuple(
        in_order_of(model, x) if is_whole else x
        for x, is_whole in zip(operands, whole, strict=True)
    )


def map_in_place(formula: Formula, groups: Sequence[Sequence[Array]], *scalars: Any) -> None:
    # NumPy would turn each number into an array again at every use.
    dtype = groups[0][0].dtype
    scalars = tuple([None if each is None else np.array(each, dtype) for each in scalars])
    for group in groups:
        first = group[0]
        if first.size <= 16 * BLOCK:  # it all fits in the cache anyway
            formula(*group, *scalars)
            continue
        arrays = [array.transpose(memory_order(first)).squeeze() for array in group]
        rows = len(arrays[0])
        step = max(1, BLOCK * rows // first.size)
        for start in range(0, rows, step):
            formula(*[array[start : start + step] for array in arrays], *scalars)


def astype(x: Array, dtype: np.dtype[Any]) -> Array:
    return x.astype(dtype)
