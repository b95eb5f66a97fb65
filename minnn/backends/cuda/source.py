"""What can be learnt about a kernel by reading it: what it depends on, and what it writes."""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

import numpy as np

#: The attributes of an array that do not reach its elements.
DESCRIPTIONS = ("shape", "strides", "size", "ndim", "dtype")


def is_jitted(value: Any) -> bool:
    """Whether this is a kernel or a device function."""
    return callable(value) and hasattr(value, "py_func")


def definition(function: Any) -> ast.FunctionDef:
    """The function's syntax tree, with its lines numbered as in its file. May raise OSError."""
    lines, first_line = inspect.getsourcelines(function)
    # An `if` allows the indentation of a nested function, whatever its comments' may be.
    tree = ast.parse(("if True:\n" if lines[0][0].isspace() else "\n") + "".join(lines))
    ast.increment_lineno(tree, first_line - 2)
    return next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def outer_names(function: Any) -> dict[str, Any]:
    """The present values of the global and enclosing names that the function may use."""
    code = function.__code__
    enclosing = zip(code.co_freevars, function.__closure__ or (), strict=True)
    return mentioned(function.__globals__, code) | {n: cell.cell_contents for n, cell in enclosing}


def mentioned(namespace: dict[str, Any], code: CodeType) -> dict[str, Any]:
    return {n: namespace[n] for each in _nested(code) for n in each.co_names if n in namespace}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def is_users_module(value: Any) -> bool:
    return inspect.ismodule(value) and value.__name__.split(".")[0] not in ("numba", "numpy")


def fingerprint(kernel: Any) -> str:
    """A text that changes whenever the kernel, or anything that it uses, does."""
    function = kernel.py_func

    def describe(value: Any) -> Any:
        if is_jitted(value):
            return "itself" if value is kernel else fingerprint(value)
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        if isinstance(value, tuple):
            return [describe(each) for each in value]
        if is_users_module(value):
            value = mentioned(vars(value), function.__code__)
        if isinstance(value, dict):
            return {name: describe(each) for name, each in value.items()}
        return getattr(value, "co_name", value)

    codes = [(c.co_code, c.co_names, c.co_consts) for c in _nested(function.__code__)]
    options = getattr(kernel, "targetoptions", {})
    parts = function.__qualname__, *codes, function.__defaults__, outer_names(function), options
    return hashlib.sha256(repr(describe(parts)).encode()).hexdigest()


@cache
def may_write(function: Any) -> tuple[bool, ...]:
    """For each parameter, whether the function does anything with it but read it."""
    parameters, names = list(inspect.signature(function).parameters), outer_names(function)
    try:
        nodes = list(ast.walk(definition(function)))
    except OSError:
        return (True,) * len(parameters)
    harmless = set()
    for node in nodes:
        match node:
            case ast.Attribute(value, attribute) if attribute in DESCRIPTIONS:
                harmless.add(value)
            case ast.Subscript(value, ctx=ast.Load()) | ast.Call(ast.Name("len"), [value]):
                harmless.add(value)
            case ast.Call(ast.Name(name), arguments) if is_jitted(names.get(name)):
                if (callee := names[name].py_func) is not function:
                    written = zip(arguments, may_write(callee), strict=False)
                    harmless.update(argument for argument, is_written in written if not is_written)
    others = {node.id for node in nodes if isinstance(node, ast.Name) and node not in harmless}
    return tuple(parameter in others for parameter in parameters)
