"""From a NumPy formula to the scalar code that one GPU thread runs.

The formula is called on ``Symbol`` objects in place of arrays. NumPy hands every operation on them
back to us, and we write it down as one line. ``1 / (1 + np.exp(-x))`` becomes::

    t0 = float32(-x)
    t1 = float32(math.exp(t0))
    t2 = float32(float32(1.0) + t1)
    t3 = float32(float32(1.0) / t2)

Every literal and every line is cast, because Numba would otherwise widen float32 to float64.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minnn.backends.interface import Formula
from minnn.dtypes import FLOAT32, FLOAT64, NUMBERS, DType

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**",
    "less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!=", "greater_equal": ">=",
    "greater": ">", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "right_shift": ">>",
    "logical_and": "and", "logical_or": "or",
}  # fmt: skip
_MATH = "exp expm1 log log1p log2 log10 sqrt sin cos tan sinh cosh tanh isnan isinf isfinite"

#: The scalar code for each NumPy function. Python's own max and min would drop a NaN.
TEMPLATES = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _OPERATORS.items()},
    **{name: f"math.{name}({{0}})" for name in _MATH.split()},
    **{f"arc{name}": f"math.a{name}({{0}})" for name in ("sin", "cos", "tan", "sinh", "tanh")},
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


@dataclass
class Program:
    """A traced formula. Arguments are counted by position."""

    wide: bool  # whether any argument is float64; if none is, no line may be
    names: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    reads: set[int] = field(default_factory=set)
    writes: dict[int, str] = field(default_factory=dict)  # the last value stored in an argument
    result: Symbol | None = None

    def emit(self, code: str, dtype: DType) -> Symbol:
        name = f"t{len(self.lines)}"
        self.lines.append(f"{name} = {type_name(dtype)}({code})")
        return Symbol(self, name, dtype)

    def narrowed(self, dtype: DType) -> DType:
        """The float64 or float16 that NumPy would choose is float32 in a kernel, unless wide."""
        return FLOAT32 if dtype.kind == "f" and not (self.wide and dtype == FLOAT64) else dtype

    def code(self, value: Any, dtype: DType) -> str:
        """The code for a symbol or a number, as ``dtype``."""
        if isinstance(value, Symbol):
            if value.position is not None and value.position not in self.writes:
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
        if name == "power" and type(inputs[1]) is int and inputs[1] > 0:
            operands[1] = str(inputs[1])  # Numba turns a literal exponent into multiplications
        result = program.emit(TEMPLATES[name].format(*operands, type=type_name(dtype)), dtype)
        if "out" not in options:
            return result
        target: Symbol = options["out"][0]  # `m *= beta` arrives here too
        target.name = result.astype(target.dtype).name
        if target.position is not None:
            program.writes[target.position] = target.name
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


def trace(formula: Formula, dtypes: Sequence[DType | None], in_place: bool = False) -> Program:
    """Trace ``formula`` on arguments of these types. A type of None passes None itself."""
    program = Program(wide=any(dtype is not None and dtype == FLOAT64 for dtype in dtypes))
    program.names = _argument_names(formula, len(dtypes))
    symbols = [
        None if dtype is None else Symbol(program, name, dtype, position)
        for position, (name, dtype) in enumerate(zip(program.names, dtypes, strict=True))
    ]
    result = formula(*symbols)
    if in_place:
        return program
    if program.writes:
        _refuse("changes its input in place", "write x = x * 2, not x *= 2")
    if not isinstance(result, Symbol):  # a constant, such as the derivative of a straight line
        if result is None:
            _refuse("returns nothing", "end it with a return")
        result = program.emit(program.code(result, FLOAT32), FLOAT32)
    program.result = result.astype(result.dtype)
    return program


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
    known = ", ".join(sorted({*TEMPLATES, "where", "clip"} - set(_OPERATORS)))
    _refuse(f"calls {name}", f"use operators and NumPy's {known}; or write a minnn.Function")


def _refuse(problem: str, advice: str) -> NoReturn:
    raise TypeError(f"this formula {problem}, so it cannot be traced into a kernel: {advice}")
