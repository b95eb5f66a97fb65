"""Write the kernel for a traced formula. For ``np.square`` it comes out as::

@cuda.jit(device=True)
def formula(a):
    t0 = float32(a * a)
    return t0

@cuda.jit
def square_kernel(out, a):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = formula(a[i])
"""

import math
import re
from functools import cache, lru_cache
from typing import Any

import numba

from minnn.backends.cuda.language import cuda, divide
from minnn.backends.runtime.trace import TYPES, Traced, define

_NAMES = {"cuda": cuda, "math": math, "divide": divide} | {t: getattr(numba, t) for t in TYPES}


@cache
def device_function(formula: Traced) -> Any:
    return define("formula", ["@cuda.jit(device=True)", *formula.lines], _NAMES)


@cache
def unfused(formula: Traced) -> Traced:
    """The same formula, with products that the compiler may not fuse into the sums that use them.

    Which ones it fuses, and so the last bit, depends on whether a number comes from memory.
    """
    lines = "\n".join(formula.lines)
    for kind, multiply in ("float32", "fmul_rn"), ("float64", "dmul_rn"):
        product = rf"= {kind}\((\S+) \* (\S+)\)$"
        lines = re.sub(product, rf"= cuda.libdevice.{multiply}(\1, \2)", lines, flags=re.MULTILINE)
    return formula._replace(lines=tuple(lines.splitlines()))


@lru_cache(maxsize=4096)
def map_kernel(formula: Traced, is_array: tuple[bool, ...], rank: int) -> Any:
    """``out = formula(...)``, for arrays of ``rank`` axes. It takes the arguments that are read."""
    outs = ["out", *(f"out{n}" for n in range(1, len(formula.dtypes)))]
    names = [formula.arguments[at] for at in formula.reads]
    at = "i" if rank == 1 else ", ".join(f"i{axis}" for axis in range(rank))
    unravel = [
        f"        {'i0' if axis == 1 else 'i'}, i{axis} = divide(i, out.shape[{axis}])"
        for axis in range(rank - 1, 0, -1)
    ]
    values = [f"{n}[{at}]" if array else n for n, array in zip(names, is_array, strict=True)]
    lines = [
        "@cuda.jit",
        f"def {formula.name}({', '.join(outs + names)}):",
        '    """Each thread computes one element."""',
        "    i = cuda.grid(1)",
        "    if i < out.size:",
        *unravel,
        f"        {', '.join(f'{out}[{at}]' for out in outs)} = formula({', '.join(values)})",
    ]
    return define(formula.name, lines, _NAMES | {"formula": device_function(formula)})
