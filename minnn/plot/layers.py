"""How large the activations and the gradients are, layer by layer."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from minnn import nn
from minnn.autograd import recording
from minnn.functional.losses import cross_entropy
from minnn.nn.summary import home, rehearsal
from minnn.plot.canvas import legend, literal, new_figure, read, style
from minnn.tensor import Operand, Tensor
from minnn.training.measure import Loss, checked_loss


def layer_statistics(model: nn.Layer, x: Operand, y: Operand, loss: Loss = cross_entropy) -> Figure:
    """Each layer's outputs, their fraction of zeros, and its gradients, on the one batch (x, y).

    It shows signals that fade or blow up with depth, and ReLUs that have died. A copy of the
    model is run, in the mode that the model is in.
    """
    device, loss = home(model), checked_loss(loss)
    if not recording.get():
        raise RuntimeError("plot.layer_statistics: needs gradients; call it outside no_grad()")
    inputs, targets = (Tensor(each, device=device) for each in (x, y))
    inputs.requires_grad = inputs.dtype.kind == "f"  # so that the first layers get gradients too
    with rehearsal(model) as (double, recorded):
        double.zero_grad()
        outputs = double(inputs)
        calls = [call for call in recorded if isinstance(call.output, Tensor)]
        for call in calls:
            if call.output.requires_grad:
                call.output.retain_grad()
        loss(outputs, targets).backward()

    figure = new_figure(10.5, 1.7 + 0.24 * len(calls))
    spread, zeros, gradients = figure.subplots(1, 3, sharey=True, width_ratios=(3, 1.5, 3))
    rows, values = np.arange(len(calls)), [read(call.output).astype(float) for call in calls]
    with np.errstate(all="ignore"):
        low, lower, middle, upper, high = _quantiles(values)
    entries = [
        (spread.hlines(rows, low, high, style(0)["color"], lw=1), "1% to 99%"),
        (spread.hlines(rows, lower, upper, style(0)["color"], lw=6), "middle half"),
        (spread.plot(middle, rows, "k|", markersize=9)[0], "median"),
    ]
    _finish(spread, "output values", entries)
    spread.set_yticks(rows, [literal(call.title, 32) for call in calls])
    spread.set(ylabel="layer", ylim=(len(calls) - 0.5, -0.5))
    for row, each in enumerate(values):
        if not np.isfinite(each).all():
            zeros.text(0.5, row, "NaN or infinity", ha="center", va="center", size="small")

    zeros.barh(rows, [np.mean(each == 0) for each in values], 0.6, color=style(4)["color"])
    zeros.set(xlim=(0, 1), xticks=[0, 0.5, 1])
    zeros.xaxis.set_major_formatter(PercentFormatter(xmax=1))
    _finish(zeros, "outputs that are 0", [])

    sizes = {
        "of the outputs": [_size([call.output]) for call in calls],
        "of the parameters": [_size(call.layer.parameters()) for call in calls],
    }
    gradients.set_xscale("log")
    if not any(size > 0 for each in sizes.values() for size in each):
        gradients.set_xlim(1e-8, 1)
    entries = []
    for number, (label, series) in enumerate(sizes.items()):
        drawable = np.where(np.array(series) > 0, series, np.nan)
        entries.append((gradients.plot(drawable, rows, ls="", **style(number))[0], label))
    gradients.tick_params("x", which="minor", labelbottom=False)
    gradients.set_xlim(*10.0 ** (np.floor(np.log10(gradients.get_xlim())) + np.array([0, 1])))
    for row, size in enumerate(sizes["of the outputs"]):
        if size == 0:  # a logarithmic axis has no place for it
            gradients.text(0.01, row, "0", va="center", transform=gradients.get_yaxis_transform())
    _finish(gradients, "gradient (root mean square)", entries)
    return figure


def _quantiles(values: list[NDArray[Any]]) -> NDArray[Any]:
    return np.reshape([np.percentile(each, (1, 25, 50, 75, 99)) for each in values], (-1, 5)).T


def _size(tensors: Any) -> float:
    """The root mean square of these tensors' gradients, or NaN if there is none to draw."""
    grads = [read(each.grad).ravel().astype(float) for each in tensors if each.grad is not None]
    size = float(np.sqrt(np.mean(np.concatenate(grads) ** 2))) if grads else np.nan
    return size if np.isfinite(size) else np.nan


def _finish(ax: Axes, label: str, entries: list[Any]) -> None:
    ax.set_xlabel(label)
    ax.grid(alpha=0.25)
    if entries:
        above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3}
        legend(ax, entries, frameon=False, fontsize="small", columnspacing=1, **above)
