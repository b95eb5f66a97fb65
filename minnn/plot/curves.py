"""Learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from minnn.plot.canvas import legend, literal, new_figure, style, whole
from minnn.training import History


def history(
    history: History | Mapping[str, History], ax: Axes | Sequence[Axes] | None = None
) -> Figure:
    """The loss and the validation accuracy by epoch, for one run or for ``{name: history}``.

    One ``ax`` gets the losses; of a pair, the second gets the accuracy.
    """
    runs = dict(history) if isinstance(history, Mapping) else {"": history}
    if not runs or not all(isinstance(run, History) for run in runs.values()):
        raise TypeError(
            "plot.history: expected what fit returns, or a dict {name: history} of those; "
            "for losses from a loop of your own, pass minnn.History(loss=losses)"
        )
    panels: list[Axes] = list(np.ravel(np.array(_new_panels(runs) if ax is None else ax)))
    entries: list[tuple[Any, str]] = []
    for number, (name, run) in enumerate(runs.items()):
        look = style(number if len(runs) > 1 else 1)
        training = _curve(panels[0], run.loss, **style(number))
        entries.append((training, literal(name) or "training"))
        _curve(panels[0], run.val_loss, **look, linestyle="--", markerfacecolor="white")
        for panel in panels[1:2]:
            _curve(panel, run.val_accuracy, **look, linestyle="--", markerfacecolor="white")
    if any(run.val_loss for run in runs.values()):
        colour = "grey" if len(runs) > 1 else style(1)["color"]
        entries.append((Line2D([], [], color=colour, linestyle="--"), "validation"))
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + len(entries) // 14}
    if len(runs) > 3:
        legend(panels[-1], entries, fontsize="small", **beside)
    else:
        legend(panels[0], entries, fontsize="small")
    for panel, label in zip(panels, ("loss", "validation accuracy"), strict=False):
        panel.set(xlabel="epoch", ylabel=label)
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        panel.grid(alpha=0.25)
    for panel in panels[1:2]:
        panel.yaxis.set_major_formatter(PercentFormatter(xmax=1))
    return whole(panels[0])


def _new_panels(runs: Mapping[str, History]) -> Any:
    count = 1 + any(value is not None for run in runs.values() for value in run.val_accuracy)
    legend_width = 2 * (1 + (len(runs) + 1) // 14) if len(runs) > 3 else 0
    return new_figure(4.8 * count + legend_width, 3.6).subplots(1, count)


def _curve(ax: Axes, values: Sequence[float | None], **look: Any) -> Any:
    heights = [np.nan if value is None else float(value) for value in values]
    epochs = range(1, len(heights) + 1)
    return ax.plot(epochs, heights, markersize=4, markevery=1 + len(heights) // 25, **look)[0]
