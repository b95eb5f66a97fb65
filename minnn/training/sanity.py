"""What ``fit`` looks at so that a run does not fail without a word."""

import math
import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from minnn import nn
from minnn.ops.losses import labels_out_of_range
from minnn.optim import Optimizer
from minnn.tensor import Tensor

CLASSIFYING = (
    "cross_entropy",
    "nll_loss",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
)


def loss_name(loss: Tensor) -> str:
    """The op that made the loss, before any mean over its elements."""
    node = loss._node
    if node is None:
        return ""
    return node.parents[0].name if node.name == "mean" else node.name


def check_labels(targets: Iterable[Tensor], outputs: Tensor) -> None:
    """Only the first output tells how many classes there are. Check every label against it."""
    for y in targets:
        if y.size and y.ndim == outputs.ndim - 1 and y.shape[1:] == outputs.shape[2:]:
            labels, classes = y._read(), outputs.shape[1]
            if labels.min() < 0 or labels.max() >= classes:
                raise labels_out_of_range(classes)


def check_optimizer(model: nn.Layer, optimizer: Optimizer) -> None:
    """Training part of a model is fine. A layer that came after its optimizer is a mistake."""
    if not isinstance(optimizer, Optimizer):
        return
    held, named = set(optimizer.params), model.named_parameters()
    gone = {p for p in held - set(model.parameters()) if p.requires_grad and p._grad is None}
    for name, parameter in named:
        if parameter._node is None or parameter._grad is None or parameter in held:
            continue
        if gone or parameter._node.time > optimizer._made_at:
            raise ValueError(
                f"fit: {name!r} is not in the optimizer, which was made before that layer was "
                "added, replaced or unfrozen, so it would never train. Make the optimizer again "
                "from model.parameters(), or freeze the layer with requires_grad = False"
            )


def check_finite(loss: float, model: nn.Layer, epoch: int) -> None:
    if not math.isfinite(loss):
        fault = f"the loss became {'NaN' if math.isnan(loss) else 'infinite'}"
    elif not _all_finite([p.detach() for p in model.parameters() if p.requires_grad]):
        fault = "a weight stopped being a finite number"  # the last step's loss came before that
    else:
        return
    raise FloatingPointError(
        f"fit: {fault} in epoch {epoch}. Most often the learning rate is too high: try a tenth of "
        "it. To find the op at fault, train a fresh model inside `with minnn.detect_nan():`"
    )


def _all_finite(tensors: list[Tensor]) -> bool:
    """0 times a finite number is 0, and 0 times anything else is NaN. Each device is asked once."""
    totals: dict[str, Tensor] = {}
    for tensor in tensors:
        totals[tensor.device] = (tensor * 0).sum() + totals.get(tensor.device, 0)
    return all(total.item() == 0 for total in totals.values())


def warn_if_guessing(step_losses: NDArray[np.floating], x: Tensor, y: Tensor, steps: int) -> None:
    """A classifier that ignores its input can still reach the entropy of the labels as its loss."""
    labels = y._read()
    tokens = x.dtype.kind != "f" and y.dtype.kind != "f"  # then a row may hold many labels
    if not tokens and (labels.size != len(labels) or (labels != labels.astype(np.int64)).any()):
        return
    frequencies = np.unique(labels, return_counts=True)[1] / labels.size
    guessing = float(-(frequencies * np.log(frequencies)).sum())
    ending = float(step_losses[-max(10, len(step_losses) // 10) :].mean())
    if not guessing or ending < 0.98 * guessing:
        return
    low, high = x.detach().min().item(), x.detach().max().item()
    fix = (
        f"The inputs run from {low:.4g} to {high:.4g}: if that is far from -1 to 1, scale them "
        "(divide pixels by 255). Otherwise try"
    )
    # A short run on fair inputs has not had its chance.
    if steps >= 100 or (max(-low, high) > 100 and not tokens):
        warnings.warn(
            f"fit: the loss ended at {ending:.3g}, no better than guessing, which gives "
            f"{guessing:.3g}. {'Try' if tokens else fix} another learning rate",
            stacklevel=3,
        )
