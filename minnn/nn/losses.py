"""The losses as layers, the way PyTorch users write them."""

from minnn.functional import losses
from minnn.nn.layer import Layer
from minnn.tensor import Operand, Tensor


class CrossEntropyLoss(Layer):
    """``cross_entropy``: raw scores (N, C) against labels (N,) or probabilities (N, C)."""

    label_smoothing = 0.0

    def __init__(self, *, label_smoothing: float = 0.0) -> None:
        if label_smoothing:  # the repr shows only what is set
            self.label_smoothing = label_smoothing

    def forward(self, logits: Operand, target: Operand) -> Tensor:
        return losses.cross_entropy(logits, target, label_smoothing=self.label_smoothing)


class NLLLoss(Layer):
    """``nll_loss``: the (N, C) output of ``LogSoftmax`` against labels (N,)."""

    def forward(self, log_probabilities: Operand, target: Operand) -> Tensor:
        return losses.nll_loss(log_probabilities, target)


class MSELoss(Layer):
    """``mse_loss``: the mean squared difference of two tensors of one shape."""

    def forward(self, prediction: Operand, target: Operand) -> Tensor:
        return losses.mse_loss(prediction, target)


class BCELoss(Layer):
    """``binary_cross_entropy``: probabilities against targets of the same shape."""

    def forward(self, probability: Operand, target: Operand) -> Tensor:
        return losses.binary_cross_entropy(probability, target)


class BCEWithLogitsLoss(Layer):
    """``binary_cross_entropy_with_logits``: raw scores against targets of the same shape."""

    def forward(self, logits: Operand, target: Operand) -> Tensor:
        return losses.binary_cross_entropy_with_logits(logits, target)
