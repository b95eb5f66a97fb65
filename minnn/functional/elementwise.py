"""Functions that work element by element.

Operands broadcast as in NumPy, and may be numbers. With ``out=``, that tensor takes the result.
"""

from minnn.errors import ShapeError
from minnn.ops import elementwise as ops
from minnn.tensor import (
    Operand,
    Tensor,
    apply,
    apply_elementwise,
    apply_power,
    as_tensor,
    deliver,
    promote,
)


def add(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """``a + b``."""
    return apply_elementwise(ops.add, a, b, out=out)


def subtract(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """``a - b``."""
    return apply_elementwise(ops.subtract, a, b, out=out)


def hadamard(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """``a * b``: the product element by element, not the matrix product."""
    return apply_elementwise(ops.hadamard, a, b, out=out)


def divide(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """``a / b``. Dividing integers gives float32."""
    return apply_elementwise(ops.divide, a, b, floats=True, out=out)


def broadcast_add(matrix: Operand, vector: Operand, *, out: Tensor | None = None) -> Tensor:
    """Add a vector of shape (M,) to every row of a matrix of shape (N, M)."""
    rows, row = promote(matrix, vector)
    if rows.ndim != 2 or row.shape != rows.shape[1:]:
        raise ShapeError(
            f"broadcast_add: expected shapes (N, M) and (M,), got {rows.shape} and {row.shape}; "
            "to add a vector to every column, write matrix + vector[:, None]"
        )
    return add(rows, row, out=out)


def log(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm."""
    return apply_elementwise(ops.log, x, floats=True, out=out)


def relu(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """``max(x, 0)``. The gradient at 0 is 0, and NaN stays NaN."""
    return apply_elementwise(ops.relu, x, out=out)


def sigmoid(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """``1 / (1 + exp(-x))``."""
    return apply_elementwise(ops.sigmoid, x, floats=True, out=out)


def tanh(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return apply_elementwise(ops.tanh, x, floats=True, out=out)


def exp(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """``e ** x``."""
    return apply_elementwise(ops.exp, x, floats=True, out=out)


def abs(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """The absolute value. The gradient at 0 is 0."""
    return apply_elementwise(ops.abs, x, out=out)


def sign(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1, as x is negative, zero or positive. The gradient is 0."""
    return apply_elementwise(ops.sign, x, out=out)


def sqrt(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """The square root."""
    return apply_elementwise(ops.sqrt, x, floats=True, out=out)


def square(x: Operand, *, out: Tensor | None = None) -> Tensor:
    """``x * x``."""
    return apply_elementwise(ops.square, x, out=out)


def power(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """``a ** b``. Integers give float32, unless ``b`` is a plain integer of 0 or more."""
    return apply_power(a, b, out)


def maximum(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair. In a tie each gets half of the gradient."""
    return apply_elementwise(ops.maximum, a, b, out=out)


def minimum(a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair. In a tie each gets half of the gradient."""
    return apply_elementwise(ops.minimum, a, b, out=out)


def where(condition: Operand, a: Operand, b: Operand, *, out: Tensor | None = None) -> Tensor:
    """``a`` where the boolean ``condition`` holds, and ``b`` elsewhere."""
    mask = as_tensor(condition)
    if mask.dtype != bool:
        raise TypeError(f"where: the condition must be boolean, as x > 0 is; got {mask.dtype}")
    return deliver("where", apply(ops.where, mask, *promote(a, b, beside_tensor=True)), out)
