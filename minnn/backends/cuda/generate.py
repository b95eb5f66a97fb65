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

import linecache
import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numba

from minnn.backends.cuda.language import cuda, divide
from minnn.backends.interface import Formula
from minnn.backends.runtime.trace import trace
from minnn.dtypes import DType

_TYPES = ("float32", "float64", "int8", "uint8", "int32", "uint32", "int64", "boolean")
_NAMES = {"cuda": cuda, "math": math, "divide": divide} | {t: getattr(numba, t) for t in _TYPES}


class Compiled(NamedTuple):
    """A formula as a device function, which takes the arguments ``reads``."""

    name: str
    function: Any
    arguments: tuple[str, ...]
    reads: tuple[int, ...]
    writes: tuple[int, ...]  # in place, the arguments whose new values it returns
    dtype: DType | None  # otherwise, the type of its result


_traced: dict[Any, Compiled] = {}


def device_function(
    formula: Formula, dtypes: tuple[DType | None, ...], in_place: bool = False
) -> Compiled:
    """Trace a formula, once for each list of types.

    A closure, which is how a user's formula gets here, is traced every time: the values that it
    refers to may have changed, and the CPU would see that.
    """
    key = getattr(formula, "__code__", formula), dtypes, in_place
    if key in _traced:
        return _traced[key]
    program = trace(formula, dtypes, in_place)
    reads, writes, result = sorted(program.reads), sorted(program.writes), program.result
    returned = [program.writes[at] for at in writes] if result is None else [result.name]
    function = _define(
        "formula",
        "@cuda.jit(device=True)",
        f"def formula({', '.join(program.names[at] for at in reads)}):",
        *(f"    {line}" for line in program.lines),
        f"    return {', '.join(returned)}",
    )
    dtype = None if result is None else result.dtype
    name = _kernel_name(formula)
    compiled = Compiled(name, function, tuple(program.names), tuple(reads), tuple(writes), dtype)
    if not getattr(formula, "__closure__", None):
        _traced[key] = compiled
    return compiled


@lru_cache(maxsize=4096)
def map_kernel(formula: Compiled, is_array: tuple[bool, ...], rank: int) -> Any:
    """``out = formula(...)``, for arrays of ``rank`` axes. It takes the arguments that are read."""
    names = [formula.arguments[at] for at in formula.reads]
    at = "i" if rank == 1 else ", ".join(f"i{axis}" for axis in range(rank))
    unravel = [
        f"        {'i0' if axis == 1 else 'i'}, i{axis} = divide(i, out.shape[{axis}])"
        for axis in range(rank - 1, 0, -1)
    ]
    values = [f"{n}[{at}]" if array else n for n, array in zip(names, is_array, strict=True)]
    return _define(
        formula.name,
        "@cuda.jit",
        f"def {formula.name}({', '.join(['out', *names])}):",
        '    """Each thread computes one element."""',
        "    i = cuda.grid(1)",
        "    if i < out.size:",
        *unravel,
        f"        out[{at}] = formula({', '.join(values)})",
        formula=formula.function,
    )


@lru_cache(maxsize=4096)
def in_place_kernel(formula: Compiled, groups: int, width: int, in_memory: tuple[bool, ...]) -> Any:
    """The formula on several groups of ``width`` vectors at once, followed by the scalars it reads.

    A scalar that is ``in_memory`` arrives as a vector of one element.
    """
    scalars = [formula.arguments[at] for at in formula.reads if at >= width]
    vectors, body = [], []
    for group in range(groups):
        own = [f"{name}_{group}" for name in formula.arguments[:width]]
        values = [f"{own[at]}[i]" for at in formula.reads if at < width]
        values += [f"{n}[0]" if kept else n for n, kept in zip(scalars, in_memory, strict=True)]
        targets = ", ".join(f"{own[at]}[i]" for at in formula.writes)
        body += [f"    if i < {own[0]}.size:", f"        {targets} = formula({', '.join(values)})"]
        vectors += own
    return _define(
        formula.name,
        "@cuda.jit",
        f"def {formula.name}({', '.join(vectors + scalars)}):",
        '    """Thread i updates element i of every group that has one."""',
        "    i = cuda.grid(1)",
        *body,
        formula=formula.function,
    )


def _kernel_name(formula: Formula) -> str:
    """A lambda takes the name of the op that it stands in."""
    path: Sequence[str] = getattr(formula, "__qualname__", formula.__name__).split(".<locals>.")
    name = path[0].rpartition(".")[2].strip("_<>")
    return f"{name}_backward_kernel" if len(path) > 2 else f"{name}_kernel"


@cache
def _define(name: str, *lines: str, formula: Any = None) -> Any:
    """Run the source, and file it where tracebacks, ``explain`` and the simulator can read it."""
    source = [f"{line}\n" for line in lines]
    file = f"<generated {name} {_define.cache_info().misses}>"
    linecache.cache[file] = (0, None, source, file)
    namespace = {**_NAMES, "formula": formula, "__name__": __name__}
    exec(compile("".join(source), file, "exec"), namespace)
    return namespace[name]
