"""The losses as layers, the way PyTorch users write them. Each takes its function's options."""

from typing import Any

from minnn import errors
from minnn.functional import losses
from minnn.nn.layer import Layer
from minnn.tensor import Operand, Tensor, as_tensor


class _Loss(Layer):
    weight: Tensor | None = None
    ignore_index: int | None = None
    reduction, label_smoothing = "mean", 0.0
    _options: tuple[str, ...] = ("reduction",)

    def __init__(self, weight: Operand | None = None, *inputs: Any, **options: Any) -> None:
        if weight is not None:
            options["weight"] = as_tensor(weight)
        if inputs or options.keys() - self._options:
            raise errors.needless_arguments(self, self._options)
        vars(self).update(options)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._options}


class CrossEntropyLoss(_Loss):
    """``cross_entropy``: raw scores (N, C) against labels (N,) or probabilities (N, C)."""

    _options = ("weight", "ignore_index", "reduction", "label_smoothing")

    def forward(self, logits: Operand, target: Operand) -> Tensor:
        return losses.cross_entropy(logits, target, **self._settings())


class NLLLoss(_Loss):
    """``nll_loss``: the (N, C) output of ``LogSoftmax`` against labels (N,)."""

    _options = ("weight", "ignore_index", "reduction")

    def forward(self, log_probabilities: Operand, target: Operand) -> Tensor:
        return losses.nll_loss(log_probabilities, target, **self._settings())


class MSELoss(_Loss):
    """``mse_loss``: the mean squared difference of two tensors of one shape."""

    def forward(self, prediction: Operand, target: Operand) -> Tensor:
        return losses.mse_loss(prediction, target, **self._settings())


class BCELoss(_Loss):
    """``binary_cross_entropy``: probabilities against targets of the same shape."""

    def forward(self, probability: Operand, target: Operand) -> Tensor:
        return losses.binary_cross_entropy(probability, target, **self._settings())


class BCEWithLogitsLoss(_Loss):
    """``binary_cross_entropy_with_logits``: raw scores against targets of the same shape."""

    def forward(self, logits: Operand, target: Operand) -> Tensor:
        return losses.binary_cross_entropy_with_logits(logits, target, **self._settings())
