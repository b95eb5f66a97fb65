"""What happens when a tensor is handed to one of NumPy's functions, which know no gradients."""

import inspect
from collections import deque
from typing import Any

import numpy as np

from minnn.tensor import Tensor, carries_gradient

_ADVICE = (
    "use an operator (a = a + x, not a += x) or minnn's function, as in minnn.exp(x) or x.mean(); "
    "or, for the values alone, x.to_host().numpy()"
)
_WRITERS = (np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal)
_SHAPE_ONLY = (np.zeros_like, np.ones_like, np.empty_like)
_REFLECTED = {
    "add": "__radd__", "subtract": "__rsub__", "multiply": "__rmul__", "divide": "__rtruediv__",
    "power": "__rpow__", "matmul": "__rmatmul__", "equal": "__eq__", "not_equal": "__ne__",
    "less": "__gt__", "less_equal": "__ge__", "greater": "__lt__", "greater_equal": "__le__",
    "bitwise_and": "__and__", "bitwise_or": "__or__",
}  # fmt: skip


def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """NumPy sends both ``array * tensor`` and ``np.exp(tensor)`` here. Only the first works."""
    reflected = _REFLECTED.get(ufunc.__name__)
    if reflected and method == "__call__" and not options and inputs[0] is not self:
        left = inputs[0]  # a comparison has wrapped its scalar in an array
        return getattr(self, reflected)(left[()] if isinstance(left, np.ndarray) else left)
    raise _refusal(ufunc.__name__)


def array_function(self: Tensor, function: Any, types: Any, given: Any, options: Any) -> Any:
    """All the other functions come here. They may give shapes, positions and truth values."""
    written = [options.get("out"), given[0] if function in _WRITERS else None]
    if any(isinstance(each, Tensor) for each in written):
        raise TypeError(
            f"np.{function.__name__} would write to a copy of the tensor: write x[...] = values"
        )
    result = function(*_as_arrays(given), **{name: _as_arrays(x) for name, x in options.items()})
    at_stake = carries_gradient([*given, *options.values()]) and function not in _SHAPE_ONLY
    if at_stake and (_has_floats(result) or function in _WRITERS) and not _plotting():
        raise _refusal(function.__name__)
    return result


def _as_arrays(data: Any) -> Any:
    if isinstance(data, list | tuple | deque):
        return (tuple if isinstance(data, tuple) else list)(map(_as_arrays, data))
    return data.numpy() if isinstance(data, Tensor) else data


def _has_floats(result: Any) -> bool:
    if isinstance(result, list | tuple):
        return any(map(_has_floats, result))
    return (
        isinstance(result, np.ndarray | np.generic | float)
        and np.asarray(result).dtype.kind in "fc"
    )


def _plotting() -> bool:
    """Matplotlib hands what it draws to NumPy's functions, and a picture needs no gradient."""
    frame = inspect.currentframe()
    while frame is not None and not frame.f_globals.get("__name__", "").startswith("matplotlib."):
        frame = frame.f_back
    return frame is not None


def _refusal(name: str) -> TypeError:
    return TypeError(
        f"np.{name} cannot take this tensor, since NumPy would lose its gradient: {_ADVICE}"
    )


def attach() -> None:
    for name, method in {
        "__array_ufunc__": array_ufunc,
        "__array_function__": array_function,
    }.items():
        setattr(Tensor, name, method)
