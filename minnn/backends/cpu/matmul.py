"""The matrix product, which NumPy hands to BLAS."""

from minnn.backends.interface import Array


def matmul(a: Array, b: Array, bias: Array | None = None, like: Array | None = None) -> Array:
    # BLAS cannot read a broadcast.
    a = a.copy("K") if 0 in a.strides else a
    b = b.copy("K") if 0 in b.strides else b
    if a.ndim != 2 or b.ndim != 2:
        # With one term to each sum this is an outer product, at which `@` is slow.
        product = a * b if a.shape[-1] == 1 else a @ b
    elif like is not None and like.flags.fnc:
        product = _product(b.T, a.T).T  # the same numbers, laid out column by column
    else:
        product = _product(a, b)
    if bias is not None:
        product += bias
    return product


def _product(a: Array, b: Array) -> Array:
    """``dot`` starts sooner than ``@`` and is good at outer products. But it clears its result
    first, which is slow if that is large, and a lone 0 makes it skip the other operand's NaNs."""
    small = len(b) == 1 or len(a) * b.shape[1] <= 8192
    return a.dot(b) if small and a.size > 1 and b.size > 1 else a @ b
