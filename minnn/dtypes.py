"""Element types: which exist, which one new data gets, and which one arithmetic happens in."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minnn.errors import ShapeError

type DType = np.dtype[Any]

FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
INT64: DType = np.dtype("int64")
BOOL: DType = np.dtype("bool")
NAMES = ("float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool")
SUPPORTED = frozenset(map(np.dtype, NAMES))
NUMBERS = (int, float, np.integer, np.floating, np.bool_)

_DEFAULTS = {"f": FLOAT32, "i": INT64, "u": INT64, "b": BOOL}


def checked(dtype: DTypeLike) -> DType:
    """Return NumPy's dtype of that name, if a tensor can have it."""
    if (result := np.dtype(dtype)) not in SUPPORTED:
        raise TypeError(f"a tensor cannot hold {result}: choose one of {', '.join(NAMES)}")
    return result


def read_numbers(data: object) -> NDArray[Any]:
    """Return any array-like as an array of real numbers, without copying where possible."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ShapeError(f"Tensor: every row must have the same length ({error})") from None
    if array.dtype == object and all(isinstance(item, Real | np.bool_) for item in array.flat):
        whole = all(isinstance(item, Integral | np.bool_) for item in array.flat)
        try:
            array = array.astype(INT64 if whole else FLOAT64)
        except OverflowError:
            raise OverflowError(
                "Tensor: some of these integers do not fit in int64; convert them with float()"
            ) from None
    if array.dtype.kind not in _DEFAULTS:
        raise TypeError(
            f"Tensor: expected real numbers, got {type(data).__name__} holding {array.dtype}; "
            "convert text, None and other objects to numbers first"
        )
    return array


def to_array(
    data: object, dtype: DTypeLike | None, requires_grad: bool, copy: bool = True
) -> NDArray[Any]:
    """``data`` as an array of float32, int64 or bool, unless ``dtype`` says otherwise."""
    array = read_numbers(data)
    default = FLOAT32 if requires_grad else _DEFAULTS[array.dtype.kind]
    dtype = default if dtype is None else checked(dtype)
    if dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, dtype):
        limits, low, high = np.iinfo(dtype), array.min().item(), array.max().item()
        if not limits.min <= low <= high <= limits.max:
            raise OverflowError(f"Tensor: values from {low} to {high} do not fit in {dtype}")
    return array.astype(dtype, copy=copy)


def of_number(number: object) -> DType:
    """A plain number counts only as a float or an integer: it never widens a tensor."""
    return FLOAT32 if isinstance(number, (float, np.floating)) else INT64


def arithmetic(dtypes: Iterable[DType]) -> DType:
    """The type that operands of these types are computed in: float64, float32 or int64."""
    result = INT64
    for dtype in dtypes:
        if dtype == FLOAT64:
            return FLOAT64
        if dtype.kind == "f":
            result = FLOAT32
    return result


def check_storable(name: str, source: DType, target: DType) -> None:
    """Refuse a write that would silently drop fractions, or turn numbers into booleans."""
    order = {"b": 0, "u": 1, "i": 1, "f": 2}
    if order[source.kind] > order[target.kind]:
        raise TypeError(
            f"{name}: cannot store {source} values in a tensor of {target}; "
            f"convert it first (t = t.astype('{source}'))"
        )


def exact(name: str, number: Any, dtype: DType) -> Any:
    """Return ``number`` as a scalar of ``dtype``, unless that would make it another number."""
    if not isinstance(number, NUMBERS):
        raise TypeError(f"{name}: expected a number, got {type(number).__name__}")
    scalar = to_array(number, dtype, False)[()]
    if dtype.kind != "f" and scalar != number:
        raise TypeError(f"{name}: a tensor of {dtype} cannot hold {number}; use astype first")
    return scalar
