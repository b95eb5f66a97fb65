"""``math`` for traced formulas. The C library's functions take one number at a time, so for float32
the common ones are written here as polynomials, which a loop can compute a whole vector of."""

import math
from types import ModuleType
from typing import Any

from numba import types
from numba.extending import overload
from numpy import float32, int32

from minnn.backends.jit.kernel import OPTIONS, inline
from minnn.backends.jit.llvm import same_bits

vector_math = ModuleType("vector_math")
vars(vector_math).update({name: x for name, x in vars(math).items() if not name.startswith("_")})

ZERO, HALF, ONE, TWO = (float32(x) for x in (0, 0.5, 1, 2))
# ln 2 in two parts. The first has so few bits that a whole number times it is exact.
LN2_HIGH, LN2_LOW = float32(355 / 512), float32(math.log(2) - 355 / 512)
#: Adding this pushes the fraction out of a float32, and leaves the whole part in its lowest bits.
ROUNDER = float32(1.5 * 2**23)


def coefficients(values: Any) -> tuple[Any, ...]:
    return tuple(float32(value) for value in values)[::-1]


EXP = coefficients(1 / math.factorial(n) for n in range(8))
EXPM1 = coefficients(1 / math.factorial(n) for n in range(1, 9))
ATANH = coefficients(1 / n for n in (1, 3, 5, 7, 9))
TANH = coefficients((1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835))
ERF = coefficients(
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(7)
)
ERFC = coefficients((0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429))


@inline(fastmath={"contract"})
def polynomial(x: Any, terms: Any) -> Any:
    total = terms[0]
    for n in range(1, len(terms)):
        total = total * x + terms[n]
    return total


def for_float32(formula: Any) -> Any:
    """Put ``formula`` in place of the function of its name. Other types keep ``math``'s."""
    original = getattr(math, formula.__name__)

    def chosen(x: Any) -> Any: ...

    @overload(chosen, jit_options={"forceinline": True, **OPTIONS}, strict=False)
    def _(x: Any) -> Any:
        return formula if x == types.float32 else lambda x: original(x)

    setattr(vector_math, formula.__name__, chosen)
    return chosen


@for_float32
def exp(x: Any) -> Any:
    """With x = n * ln 2 + r, this is 2 ** n * exp(r), and r is small enough for Taylor's series."""
    x = float32(-104) if x < float32(-104) else float32(89) if x > float32(89) else x
    rounded = x * float32(1 / math.log(2)) + ROUNDER
    n, whole = rounded - ROUNDER, same_bits(rounded) - same_bits(ROUNDER)
    small = polynomial(x - n * LN2_HIGH - n * LN2_LOW, EXP)
    # A float32's exponent is bits 23 to 30. In two halves, 2 ** n can overflow and underflow too.
    half = int32(whole) >> 1
    return small * same_bits((half + 127) << 23) * same_bits((whole - half + 127) << 23)


@for_float32
def expm1(x: Any) -> Any:
    """exp(x) - 1. Near 0 that would cancel, so there it is the series without its first term."""
    return x * polynomial(x, EXPM1) if abs(x) < HALF else exp(x) - ONE


@for_float32
def log(x: Any) -> Any:
    """With x = 2 ** n * m and m near 1, this is n * ln 2 + 2 * atanh((m - 1) / (m + 1))."""
    tiny = x < float32(2**-126)  # such a number has no exponent of its own
    bits = same_bits(x * float32(2**24) if tiny else x)
    whole = (bits - same_bits(float32(0.5**0.5))) >> 23
    m, n = same_bits(bits - (whole << 23)), float32(whole - (24 if tiny else 0))
    s = (m - ONE) / (m + ONE)
    y = n * LN2_HIGH + (n * LN2_LOW + TWO * s * polynomial(s * s, ATANH))
    y = y if x < float32(math.inf) else x
    return y if x > ZERO else float32(-math.inf) if x == ZERO else float32(math.nan)


@for_float32
def log1p(x: Any) -> Any:
    """The logarithm of 1 + x, with what that sum rounds away put back."""
    rounded = ONE + x
    lost = (x - (rounded - ONE)) / rounded
    return log(rounded) + (lost if lost == lost else ZERO)


@for_float32
def tanh(x: Any) -> Any:
    far = ONE - TWO / (exp(TWO * abs(x)) + ONE)  # near 0 this would cancel most of its digits
    return x * polynomial(x * x, TANH) if abs(x) < float32(0.3) else -far if x < ZERO else far


@for_float32
def erf(x: Any) -> Any:
    """Taylor's series near 0, and elsewhere formula 7.1.26 of Abramowitz and Stegun."""
    far = ONE - polynomial(ONE / (ONE + float32(0.3275911) * abs(x)), ERFC) * exp(-x * x)
    return x * polynomial(x * x, ERF) if abs(x) < HALF else -far if x < ZERO else far
