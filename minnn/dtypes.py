"""Element types: which exist, which one new data gets, and which one arithmetic happens in."""

from collections.abc import Collection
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
    if isinstance(dtype, int):
        raise TypeError(f"{dtype} is not a type. For a tensor of a shape, write minnn.empty(2, 3)")
    if (result := np.dtype(dtype)) not in SUPPORTED:
        raise TypeError(f"a tensor cannot hold {result}: choose one of {', '.join(NAMES)}")
    return result


def to_array(data: object, dtype: DTypeLike | None, requires_grad: bool = False) -> NDArray[Any]:
    """A copy of ``data`` as an array of float32, int64 or bool, unless ``dtype`` says otherwise."""
    array = read_numbers(data)
    default = FLOAT32 if requires_grad else _DEFAULTS[array.dtype.kind]
    dtype = default if dtype is None else checked(dtype)
    if dtype.kind in "iu" and not np.can_cast(array.dtype, dtype):
        check_fits(array, dtype)
    return array.astype(dtype)


def read_numbers(data: object) -> NDArray[Any]:
    """Return any array-like as an array of real numbers, without copying where possible."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ShapeError(f"Tensor: every row must have the same length ({error})") from None
    return array if array.dtype.kind in _DEFAULTS else _read_objects(data, array)


def _read_objects(data: object, array: NDArray[Any]) -> NDArray[Any]:
    """NumPy has not taken these for numbers, though fractions and huge integers are."""
    if data is None:
        raise TypeError(
            "expected a tensor, got None; a .grad is None until backward() has run, and a forward "
            "method needs a return"
        )
    if array.dtype != object or not all(isinstance(item, Real | np.bool_) for item in array.flat):
        raise TypeError(
            f"Tensor: expected real numbers, got {type(data).__name__} holding {array.dtype}; "
            "convert text, None and other objects to numbers first"
        )
    whole = all(isinstance(item, Integral | np.bool_) for item in array.flat)
    try:
        return array.astype(INT64 if whole else FLOAT64)
    except OverflowError:
        raise OverflowError(
            "Tensor: some of these integers do not fit in int64; convert them with float()"
        ) from None


def check_fits(array: NDArray[Any], dtype: DType) -> None:
    """Refuse values that an integer type would wrap round, as uint8 makes 44 of 300."""
    limits, low, high = np.iinfo(dtype), array.min(initial=0).item(), array.max(initial=0).item()
    if not limits.min <= low <= high <= limits.max:
        raise OverflowError(
            f"values from {array.min()} to {array.max()} do not fit in {dtype}: use a wider type, "
            "as in x = x.astype('int64')"
        )


def arithmetic(dtypes: Collection[DType]) -> DType:
    """The type that operands of these types are computed in: float64, float32 or int64."""
    if FLOAT64 in dtypes:
        return FLOAT64
    return FLOAT32 if any(dtype.kind == "f" for dtype in dtypes) else INT64


def of_data(data: object) -> DType:
    """Numbers and arrays count only as floats or as integers, so they never widen a tensor."""
    return _DEFAULTS[read_numbers(data).dtype.kind]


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
    scalar = to_array(number, dtype)[()]
    if dtype.kind != "f" and scalar != number:
        raise TypeError(f"{name}: a tensor of {dtype} cannot hold {number}; use astype first")
    return scalar
