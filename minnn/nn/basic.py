"""The linear layer, and the layers without parameters that go with it."""

import math

import numpy as np

from minnn import randomness
from minnn.errors import ShapeError
from minnn.functional.elementwise import relu, sigmoid, tanh
from minnn.functional.network import log_softmax, softmax
from minnn.habits import advised
from minnn.nn import init
from minnn.nn.layer import Layer, Parameter
from minnn.ops import checks
from minnn.ops.dropout import dropout
from minnn.ops.matmul import linear
from minnn.tensor import Operand, Tensor, apply, as_tensor, promote


class Linear(Layer):
    """``y = x @ weight.T + bias``, from (..., in_features) to (..., out_features).

    ``weight`` is (out_features, in_features) and ``bias`` (out_features,). Both start uniform
    within ``1 / sqrt(in_features)`` of zero.
    """

    @advised
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features = checks.count("Linear", "in_features", in_features)
        self.out_features = checks.count("Linear", "out_features", out_features)
        if isinstance(bias, str) or callable(bias):
            raise TypeError("Linear: bias is True or False; put an activation after it as a layer")
        weight = init.default((out_features, in_features), in_features)
        # Stored column by column, `weight.T` is contiguous, which BLAS multiplies faster.
        self.weight = Parameter(np.asfortranarray(weight))
        self.bias = Parameter(init.default(out_features, in_features)) if bias else None

    def forward(self, x: Operand) -> Tensor:
        weight, bias = self.weight, self.bias
        operands = promote(x, weight) if bias is None else promote(x, weight, bias)
        if operands[0] is not x:
            checks.floats("Linear", as_tensor(x)._array)
        return apply(linear, *operands)


class Flatten(Layer):
    """Turns (N, ...) into (N, features), one row for each sample."""

    def forward(self, x: Operand) -> Tensor:
        x = as_tensor(x)
        if x.ndim < 2:
            raise ShapeError(f"Flatten: expected a batch (N, ...), got {x.shape}; use x[None]")
        return x.reshape(len(x), math.prod(x.shape[1:]))


class ReLU(Layer):
    """``max(x, 0)``."""

    def forward(self, x: Operand) -> Tensor:
        return relu(x)


class Sigmoid(Layer):
    """``1 / (1 + exp(-x))``."""

    def forward(self, x: Operand) -> Tensor:
        return sigmoid(x)


class Tanh(Layer):
    """``tanh(x)``."""

    def forward(self, x: Operand) -> Tensor:
        return tanh(x)


class Softmax(Layer):
    """``exp(beta * x) / sum(exp(beta * x))`` along ``axis``. Leave it out before cross-entropy."""

    @advised
    def __init__(self, axis: int = -1, beta: float = 1.0) -> None:
        (self.axis,), self.beta = checks.integers("Softmax", "axes", axis), beta

    def forward(self, x: Operand) -> Tensor:
        return softmax(x, self.axis, self.beta)


class LogSoftmax(Layer):
    """``log(softmax(x))`` along ``axis``, to go before ``NLLLoss``."""

    @advised
    def __init__(self, axis: int = -1) -> None:
        (self.axis,) = checks.integers("LogSoftmax", "axes", axis)

    def forward(self, x: Operand) -> Tensor:
        return log_softmax(x, self.axis)


class Dropout(Layer):
    """In training, zeroes each element with probability ``p`` and divides the rest by ``1 - p``.

    In evaluation it does nothing.
    """

    @advised
    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"Dropout: p is a probability, from 0 to 1, got {p}")
        self.p = p

    def forward(self, x: Operand) -> Tensor:
        if not self.training or self.p == 0:
            return as_tensor(x).clone()
        key = randomness.stream.next_key()
        return apply(dropout, *promote(x, floats=True), p=self.p, key=key)
