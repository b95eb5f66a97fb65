"""From a NumPy formula to the code that a kernel runs for one element.

The formula is called on ``Symbol`` objects in place of arrays. NumPy hands every operation on them
back to us, and we write it down as one line. ``1 / (1 + np.exp(-x))`` becomes::

    t0 = float32(-x)
    t1 = float32(math.exp(t0))
    t2 = float32(float32(1.0) + t1)
    t3 = float32(float32(1.0) / t2)

Every literal and every line is cast, because Numba would otherwise widen float32 to float64.
"""

import inspect
import itertools
import linecache
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minnn.backends.interface import Formula
from minnn.dtypes import FLOAT32, FLOAT64, NUMBERS, DType

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/",
    "less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!=", "greater_equal": ">=",
    "greater": ">", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "right_shift": ">>",
    "logical_and": "and", "logical_or": "or",
}  # fmt: skip
_MATH = "exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh isnan isinf isfinite"

#: The types that traced code names.
TYPES = ("float32", "float64", "int8", "uint8", "int32", "uint32", "int64", "boolean")
#: The scalar code for each NumPy function. Python's own max and min would drop a NaN.
TEMPLATES = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _OPERATORS.items()},
    **{name: f"math.{name}({{0}})" for name in _MATH.split()},
    **{f"arc{name}": f"math.a{name}({{0}})" for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "power": "{0} * {0} if {1} == {type}(2) else {0} * {0} * {0} if {1} == {type}(3)"
    " else {0} if {1} == {type}(1) else {0} ** {1}",
    "negative": "-{0}",
    "positive": "{0}",
    "absolute": "abs({0})",
    "square": "{0} * {0}",
    "reciprocal": "{type}(1) / {0}",
    "invert": "~{0}",
    "logical_not": "not {0}",
    "maximum": "{0} if {0} >= {1} or {0} != {0} else {1}",
    "minimum": "{0} if {0} <= {1} or {0} != {0} else {1}",
    "sign": "{type}(1) if {0} > {type}(0) else {type}(-1) if {0} < {type}(0) else {0}",
    "logaddexp": "({0} if {0} > {1} else {1})"  # two equal infinities have no difference
    " + math.log1p({type}(1) if {0} == {1} else math.exp(-abs({0} - {1})))",
}


class Traced(NamedTuple):
    """A formula as the source of ``def formula(...)``, which takes the arguments ``reads``."""

    name: str  # for its kernel
    lines: tuple[str, ...]
    arguments: tuple[str, ...]
    reads: tuple[int, ...]  # counted by position
    dtypes: tuple[DType, ...]  # of its results


@dataclass
class Program:
    """The lines that have been written down so far."""

    wide: bool  # whether any argument is float64; if none is, no line may be
    lines: list[str] = field(default_factory=list)
    reads: set[int] = field(default_factory=set)
    powers: dict[str, list[str]] = field(default_factory=dict)  # each one's base and exponent

    def emit(self, code: str, dtype: DType) -> Symbol:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {type_name(dtype)}({code})")
        return Symbol(self, name, dtype)

    def whole_power(self, base: str, exponent: str) -> str:
        """Square and multiply. Numba's own power of two integers may go through float64."""
        power, factor, bits = (f"{letter}{len(self.lines)}_" for letter in "pfb")
        self.lines += [
            f"{power}, {factor}, {bits} = 1, {base}, {exponent}",
            f"while {bits} > 0:",
            f"    {power} *= {factor} if {bits} & 1 else 1",
            f"    {factor}, {bits} = {factor} * {factor}, {bits} >> 1",
        ]
        return power

    def one_minus(self, value: str, plain: str) -> str:
        """Adam's ``1 - 0.999**t`` would lose three of float32's seven digits, if taken plainly."""
        if value not in self.powers:
            return plain
        base, exponent = self.powers[value]
        exact = f"-math.expm1({exponent} * math.log({base}))"
        return f"{exact} if float32(0.5) < {base} < float32(1) else {plain}"

    def narrowed(self, dtype: DType) -> DType:
        """The float64 or float16 that NumPy would choose is float32 in a kernel, unless wide."""
        return FLOAT32 if dtype.kind == "f" and not (self.wide and dtype == FLOAT64) else dtype

    def code(self, value: Any, dtype: DType) -> str:
        """The code for a symbol or a number, as ``dtype``."""
        if isinstance(value, Symbol):
            if value.position is not None:
                self.reads.add(value.position)
            return value.name if value.dtype == dtype else f"{type_name(dtype)}({value.name})"
        if not isinstance(value[()] if isinstance(value, np.ndarray) else value, NUMBERS):
            _refuse(f"uses a {type(value).__name__}", "only single numbers can be constants")
        literal = repr(dtype.type(value).item())
        return (
            f"{type_name(dtype)}({literal.replace('inf', 'math.inf').replace('nan', 'math.nan')})"
        )


class Symbol(NDArrayOperatorsMixin):
    """Stands for one element of an array while a formula is traced."""

    def __init__(self, program: Program, name: str, dtype: DType, position: int | None = None):
        self.program, self.name, self.dtype, self.position = program, name, dtype, position

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Symbol:
        name, program = ufunc.__name__, self.program
        if method != "__call__" or name not in TEMPLATES or set(options) - {"out"}:
            _refuse_function(name if method == "__call__" else f"{name}.{method}")
        *types, dtype = map(program.narrowed, ufunc.resolve_dtypes((*map(_kind, inputs), None)))
        if name.startswith("logical") or (name == "invert" and dtype.kind == "b"):
            name, types = name.replace("invert", "logical_not"), [dtype] * len(inputs)
        operands = [program.code(value, kind) for value, kind in zip(inputs, types, strict=True)]
        code = TEMPLATES[name].format(*operands, type=type_name(dtype))
        if name == "power" and type(inputs[1]) is int and inputs[1] > 0:
            code = f"{operands[0]} ** {inputs[1]}"  # Numba turns this into multiplications
        elif name == "power" and dtype.kind != "f":
            code = program.whole_power(*operands)
        elif name == "subtract" and type(inputs[0]) is int and inputs[0] == 1:
            code = program.one_minus(operands[1], code)
        result = program.emit(code, dtype)
        if name == "power" and dtype == FLOAT32 and isinstance(inputs[1], Symbol):
            program.powers[result.name] = operands
        if "out" not in options:
            return result
        target: Symbol = options["out"][0]  # as in `y *= 2`
        if target.position is not None:
            _refuse("changes its input in place", "write x = x * 2, not x *= 2")
        target.name = result.astype(target.dtype).name
        return target

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        program = self.program
        if function is np.where and len(args) == 3:
            values = [value.dtype if isinstance(value, Symbol) else value for value in args[1:]]
            dtype = program.narrowed(np.result_type(*values))
            yes, no = (program.code(value, dtype) for value in args[1:])
            return program.emit(
                f"{yes} if {program.code(args[0], np.dtype(bool))} else {no}", dtype
            )
        if function is np.clip and set(options) <= {"min", "max", "a_min", "a_max"}:
            return Symbol.clip(*args, **{name[-3:]: value for name, value in options.items()})
        if function in (np.zeros_like, np.ones_like):
            return program.emit(str(int(function is np.ones_like)), self.dtype)
        _refuse_function(function.__name__)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        dtype = self.program.narrowed(np.dtype(dtype))
        if dtype == self.dtype and self.position is None:
            return Symbol(self.program, self.name, dtype)
        return self.program.emit(self.program.code(self, self.dtype), dtype)

    def __bool__(self) -> NoReturn:
        _refuse(
            "tests a value with if, and, or, max or min",
            "write np.where(x > 0, a, b), (a) & (b), np.maximum or np.minimum",
        )

    def __float__(self) -> NoReturn:
        _refuse("passes a value to math or float()", "use NumPy's function: np.exp, not math.exp")

    def __getitem__(self, key: Any, value: Any = None) -> NoReturn:
        _refuse("indexes its input", "write np.where(condition, a, b)")

    __setitem__ = __getitem__

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        _refuse("needs a real array", "use arithmetic and NumPy's functions, or a minnn.Function")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse(f"uses .{name}", "it sees one element at a time; for more, write a minnn.Function")


def erf(x: Any) -> Any:
    """The error function of floats, for formulas to call. NumPy has none."""
    if isinstance(x, Symbol):
        return x.program.emit(f"math.erf({x.program.code(x, x.dtype)})", x.dtype)
    return np.vectorize(math.erf, otypes=[x.dtype])(x)


_traced: dict[Any, Traced] = {}


def traced(formula: Formula, dtypes: tuple[DType, ...]) -> Traced:
    """Trace ``formula`` on arguments of these types, once for each list of types.

    A closure, which is how a user's formula gets here, is traced every time: the values that it
    refers to may have changed, and "cpu" would see that.
    """
    if getattr(formula, "__closure__", None):
        return trace(formula, dtypes)
    key = getattr(formula, "__code__", formula), dtypes
    if (found := _traced.get(key)) is None:
        found = _traced[key] = trace(formula, dtypes)
    return found


def trace(formula: Formula, dtypes: Sequence[DType]) -> Traced:
    program, names = Program(wide=FLOAT64 in dtypes), _argument_names(formula, len(dtypes))
    returned = formula(*[Symbol(program, names[n], dtype, n) for n, dtype in enumerate(dtypes)])
    results = []
    for result in returned if isinstance(returned, tuple) else [returned]:
        if result is None:
            _refuse("returns nothing", "end it with a return")
        if not isinstance(result, Symbol):  # a constant, such as the derivative of a straight line
            result = program.emit(program.code(result, FLOAT32), FLOAT32)
        results.append(result.astype(result.dtype))
    reads = sorted(program.reads)
    lines = (
        f"def formula({', '.join(names[position] for position in reads)}):",
        *(f"    {line}" for line in program.lines),
        f"    return {', '.join(result.name for result in results)}",
    )
    types = tuple(result.dtype for result in results)
    return Traced(_kernel_name(formula), lines, tuple(names), tuple(reads), types)


def define(name: str, lines: Sequence[str], names: dict[str, Any]) -> Any:
    """Run generated source, and file it where tracebacks, ``explain`` and the simulator find it."""
    source, file = [f"{line}\n" for line in lines], f"<generated {name} {next(_files)}>"
    linecache.cache[file] = (0, None, source, file)
    namespace = {**names, "__name__": __name__}
    exec(compile("".join(source), file, "exec"), namespace)
    return namespace[name]


_files = itertools.count()


def _kernel_name(formula: Formula) -> str:
    """A lambda takes the name of the op that it stands in."""
    path = getattr(formula, "__qualname__", type(formula).__name__).split(".<locals>.")
    name = path[0].rpartition(".")[2].strip("_<>")
    return f"{name}_backward_kernel" if len(path) > 2 else f"{name}_kernel"


def type_name(dtype: DType) -> str:
    return "boolean" if dtype.kind == "b" else dtype.name


def _argument_names(formula: Formula, count: int) -> list[str]:
    if inspect.isfunction(formula):
        signature = inspect.signature(formula)
        try:
            names = list(signature.bind(*range(count)).arguments)
        except TypeError:
            _refuse(f"takes {signature}", "a formula takes (x), and a derivative takes (x, y)")
        if len(names) == count:
            return names
    elif isinstance(formula, np.ufunc) and formula.nin != count:
        _refuse(f"is np.{formula.__name__}", f"write lambda x, y: np.{formula.__name__}(x)")
    return [chr(ord("a") + position) for position in range(count)]


def _kind(value: Any) -> Any:
    """A value's type for NumPy's promotion, in which a Python number adapts to the array."""
    if type(value) in (int, float):
        return type(value)
    return value.dtype if isinstance(value, Symbol) else np.asarray(value).dtype


def _refuse_function(name: str) -> NoReturn:
    known = ", ".join(sorted({*TEMPLATES, "where", "clip"} - {*_OPERATORS, "power"}))
    _refuse(f"calls {name}", f"use operators and NumPy's {known}; or write a minnn.Function")


def _refuse(problem: str, advice: str) -> NoReturn:
    raise TypeError(f"this formula {problem}, so it cannot be traced into a kernel: {advice}")
