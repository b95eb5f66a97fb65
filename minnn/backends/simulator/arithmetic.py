"""Where a GPU's arithmetic differs from a CPU's, the simulator follows the GPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def fitted(context: Any, value: Any, destination: Any) -> Any:
    """A float that is on its way into an integer type, or an array of one, as a GPU converts it.

    Beyond the type's range it becomes the nearest integer that there is. Other values pass as is.
    """
    kind = getattr(destination, "dtype", None)
    if not (isinstance(value, types.Float) and isinstance(kind, types.Integer)):
        return value(value, destination), lambda target, builder, _, values: values[0]
    bits = max(kind.bitwidth, 16)  # a GPU converts to 16 bits at least, and then drops the rest

    def generate(target: Any, builder: Any, _: Any, values: Any) -> Any:
        x, whole = values[0], ir.IntType(bits)
        name = "llvm.fptosi.sat" if kind.signed else "llvm.fptoui.sat"
        convert = builder.module.declare_intrinsic(
            name, [whole, x.type], ir.FunctionType(whole, [x.type])
        )
        for_nan = whole(2 ** (bits - 1) if 64 in (bits, value.bitwidth) else 0)
        is_nan = builder.fcmp_unordered("uno", x, x)
        return builder.select(is_nan, for_nan, builder.call(convert, [x]))

    return types.Integer.from_bitwidth(bits, kind.signed)(value, destination), generate


@intrinsic
def pair(context: Any, a: Any, b: Any) -> Any:
    """The arguments of ``max`` or ``min``. Of two floats, a GPU takes the one that is not NaN."""
    floats = isinstance(a, types.Float) and isinstance(b, types.Float)
    kinds = [max(a, b)] * 2 if floats else [a, b]

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        if floats:
            values = [
                builder.select(builder.fcmp_unordered("uno", x, x), other, x)
                for x, other in (values, values[::-1])
            ]
        return target.make_tuple(builder, signature.return_type, values)

    return types.Tuple(kinds)(*kinds), generate
