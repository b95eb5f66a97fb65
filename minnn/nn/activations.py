"""Layers with nothing to learn, which keep the shape of their input. ReLU is in ``basic.py``."""

from typing import Any

from minnn import errors
from minnn.functional.elementwise import sigmoid, tanh
from minnn.functional.network import dropout, leaky_relu, log_softmax, softmax
from minnn.nn.layer import Layer
from minnn.observe import running_layer
from minnn.ops import checks
from minnn.tensor import Operand, Tensor, deliver


class Identity(Layer):
    """Returns its input: for a place in a model where some layer has to stand."""

    def forward(self, x: Any) -> Any:
        return x


class LeakyReLU(Layer):
    """x above zero, and ``negative_slope * x`` elsewhere."""

    inplace = False

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.inplace = inplace
        self.negative_slope = checks.number("LeakyReLU", "negative_slope", negative_slope)

    def forward(self, x: Any) -> Tensor:
        return deliver("LeakyReLU", leaky_relu(x, self.negative_slope), x if self.inplace else None)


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

    def __init__(self, axis: int = -1, beta: float = 1.0) -> None:
        (self.axis,), self.beta = checks.integers("Softmax", "axes", axis), beta

    def forward(self, x: Operand) -> Tensor:
        return softmax(x, self.axis, self.beta)


class LogSoftmax(Layer):
    """``log(softmax(x))`` along ``axis``, to go before ``NLLLoss``."""

    def __init__(self, axis: int = -1) -> None:
        (self.axis,) = checks.integers("LogSoftmax", "axes", axis)

    def forward(self, x: Operand) -> Tensor:
        return log_softmax(x, self.axis)


class Dropout(Layer):
    """In training, zeroes each element with probability ``p`` and divides the rest by ``1 - p``.

    In evaluation it does nothing.
    """

    inplace = False

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"Dropout: p is a probability, from 0 to 1, got {p}")
        if (layer := running_layer.get()) is not None:
            raise errors.made_in_forward(layer, "a Dropout", "would stay on after model.eval()")
        self.p, self.inplace = checks.number("Dropout", "p", p), inplace

    def forward(self, x: Any) -> Tensor:
        return deliver("Dropout", dropout(x, self.p, self.training), x if self.inplace else None)
