"""The parts of a transformer. A *token* is the number of a letter or a word in a vocabulary."""

import math
from collections.abc import Sequence

from minnn.errors import ShapeError
from minnn.functional.arranging import swapaxes
from minnn.functional.elementwise import tanh, where
from minnn.functional.network import dropout, softmax
from minnn.ops import activations, checks, normalize, sequences
from minnn.tensor import Operand, Tensor, apply, apply_elementwise, as_tensor, promote


def embedding(tokens: Operand, weight: Operand, padding_idx: int | None = None) -> Tensor:
    """``weight[tokens]``: integers of shape (...) become rows, (..., width).

    The row ``padding_idx`` gets no gradient.
    """
    tokens, weight = as_tensor(tokens), as_tensor(weight)
    if tokens.dtype.kind not in "iu":
        raise TypeError(f"Embedding: tokens are integers, got {tokens.dtype}; use astype('int64')")
    if weight.ndim != 2:
        raise ShapeError(f"Embedding: expected a weight of shape (rows, width), got {weight.shape}")
    return apply(sequences.embedding, weight, *promote(tokens), padding=padding_idx)


def layer_norm(
    x: Operand,
    normalized_shape: int | Sequence[int],
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """``(x - mean) / sqrt(variance + eps) * weight + bias``, over the last axes of x.

    Those axes, ``weight`` and ``bias`` all have ``normalized_shape``.
    """
    shape = checks.new_shape("layer_norm", normalized_shape)
    given = 1 if weight is None else weight, 0 if bias is None else bias
    values, scale, shift = promote(as_tensor(x), *given, floats=True)
    if values.shape[-len(shape) :] != shape or {scale.shape, shift.shape} - {shape, ()}:
        raise ShapeError(
            f"layer_norm: the input must end in axes of {shape}, and a weight or bias must have "
            f"that shape; got {values.shape}, {scale.shape} and {shift.shape}"
        )
    axes, eps = tuple(range(values.ndim))[-len(shape) :], checks.number("layer_norm", "eps", eps)
    return apply(normalize.layer_norm, values, scale, shift, axes=axes, eps=eps)


def gelu(x: Operand, approximate: str = "none") -> Tensor:
    """A smooth ``relu``: x times the chance that a standard normal number is below x.

    ``approximate="tanh"`` takes that chance from a formula with tanh, as GPT-2 does.
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate is 'none' or 'tanh', got {approximate!r}")
    if approximate == "none":
        return apply_elementwise(activations.gelu, x, floats=True)
    x = as_tensor(x)
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """``softmax(query @ key.T * scale) @ value``: each query's weighted mean of the values.

    The shapes (..., L, E), (..., S, E) and (..., S, V) give (..., L, V), and ``scale`` is
    ``1 / sqrt(E)`` unless given. With ``is_causal``, query i sees only the keys up to i. A boolean
    ``attn_mask`` is true where a query may see a key, and one of floats is added to the scores.
    """
    q, k, v = map(as_tensor, (query, key, value))
    if min(q.ndim, k.ndim, v.ndim) < 2 or (q.shape[-1], v.shape[-2]) != k.shape[:-3:-1]:
        raise ShapeError(
            "scaled_dot_product_attention: expected shapes (..., L, E), (..., S, E) and "
            f"(..., S, V), got {q.shape}, {k.shape} and {v.shape}"
        )
    scores = q * (q.shape[-1] ** -0.5 if scale is None else scale) @ swapaxes(k, -1, -2)
    if is_causal:  # a score of -inf gets a weight of 0
        scores = apply(sequences.triangle, scores, diagonal=0, fill=-math.inf)
    if attn_mask is None:
        return dropout(softmax(scores), dropout_p) @ v
    mask = as_tensor(attn_mask)
    if mask.dtype.kind in "iu":
        raise TypeError("scaled_dot_product_attention: make a mask of integers boolean: mask != 0")
    scores = where(mask, scores, -math.inf) if mask.dtype == bool else scores + mask
    blind = scores.max(axis=-1, keepdims=True) == -math.inf  # such a query gets zeros, not NaN
    return dropout(where(blind, 0, softmax(where(blind, 0, scores))), dropout_p) @ v
