"""The layers that a transformer adds to those of a dense network."""

from collections.abc import Sequence

from minnn.functional.creation import normal, ones, zeros
from minnn.functional.sequences import embedding, gelu, layer_norm
from minnn.nn.layer import Layer, Parameter
from minnn.ops import checks
from minnn.tensor import Operand, Tensor


class Embedding(Layer):
    """A learnt vector for each token: integers of shape (...) become (..., embedding_dim).

    ``weight`` is (num_embeddings, embedding_dim), and starts standard normal. Its row
    ``padding_idx`` starts at zero, and is never trained.
    """

    def __init__(self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None):
        self.num_embeddings = checks.count("Embedding", "num_embeddings", num_embeddings)
        self.embedding_dim = checks.count("Embedding", "embedding_dim", embedding_dim)
        self.padding_idx, values = padding_idx, normal((num_embeddings, embedding_dim))
        if padding_idx is not None:
            values[padding_idx] = 0
        self.weight = Parameter(values)

    def forward(self, tokens: Operand) -> Tensor:
        return embedding(tokens, self.weight, self.padding_idx)


class LayerNorm(Layer):
    """``layer_norm`` over the last axes. ``weight`` starts at 1 and ``bias`` at 0.

    Unlike batch norm, it treats each position on its own, and the same in training as afterwards.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape, self.eps = checks.new_shape("LayerNorm", normalized_shape), eps
        self.weight = Parameter(ones(normalized_shape)) if elementwise_affine else None
        self.bias = Parameter(zeros(normalized_shape)) if elementwise_affine and bias else None

    def forward(self, x: Operand) -> Tensor:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class GELU(Layer):
    """``gelu``: a smooth ReLU."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Operand) -> Tensor:
        return gelu(x, self.approximate)
