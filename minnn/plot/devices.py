"""The textbook CPU beside a compiled device."""

from typing import TYPE_CHECKING

import numpy as np

from minnn.debug.comparison import Comparison
from minnn.plot.canvas import COLOURS, new_figure, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def comparison(result: Comparison) -> Figure:
    """The figure of ``minnn compare``: the two loss curves, the costs, and the sweep over sizes.

    ``result`` comes from ``minnn.debug.comparison.compare``. For ``"sim"`` it shows counts in
    place of times.
    """
    if not isinstance(result, Comparison):
        raise TypeError(
            "plot.comparison: expected what minnn.debug.comparison.compare returns; "
            "for the curves of several fits, use plot.history({name: history})"
        )
    figure = new_figure(13.5, 3.9)
    curves, costs, sweep = figure.subplots(1, 3)
    _losses(curves, result)
    if result.other.seconds is None:
        _launches(costs, result)
        _reads(sweep, result)
    else:
        _times(costs, result)
        _sweep(sweep, result)
    sizes = [size.n for size in result.sweep]
    sweep.set(xscale="log", yscale="log", xlabel="n, in a product of two n x n matrices")
    sweep.set_xticks(sizes, map(str, sizes))
    sweep.minorticks_off()
    sweep.legend(fontsize="small")
    return figure


def _losses(ax: Axes, result: Comparison) -> None:
    steps = range(1, len(result.host.losses) + 1)
    ax.plot(steps, result.host.losses, color=COLOURS[0], linewidth=3.5, label="cpu")
    ax.plot(steps, result.other.losses, color=COLOURS[1], linestyle="--", label=result.device)
    title = f"The losses differ by {result.largest_difference:.1e} at most"
    ax.set(xlabel="step", ylabel="loss", title=title)
    ax.locator_params(axis="x", integer=True)
    ax.legend(fontsize="small")


def _times(ax: Axes, result: Comparison) -> None:
    for number, (name, run) in enumerate((("cpu", result.host), (result.device, result.other))):
        assert run.seconds is not None
        places = np.arange(len(run.seconds)) + 0.4 * number - 0.2
        heights = [1000 * seconds for seconds in run.seconds.values()]
        look = {"color": COLOURS[number], "hatch": "//" * number, "label": name}
        ax.bar_label(ax.bar(places, heights, 0.4, **look), fmt="{:,.1f}", fontsize="small")  # type: ignore[arg-type]
        ax.set_xticks(range(len(run.seconds)), list(run.seconds))
    ax.set(xlabel="stage", ylabel="milliseconds", title="Where the time goes")
    ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(0, 10 * ax.get_ylim()[1])
    ax.legend(fontsize="small", ncols=2, loc="upper left")


def _launches(ax: Axes, result: Comparison) -> None:
    busiest = sorted((row.launches, name) for name, row in result.other.profile.kernels.items())
    counts, names = zip(*busiest[-10:], strict=True)
    ax.bar_label(ax.barh(names, counts, color=COLOURS[1]), padding=2, fontsize="small")
    ax.set(xlabel="launches", ylabel="kernel", title="The kernels launched most")
    ax.tick_params(axis="y", labelsize="small")
    ax.margins(x=0.12)


def _sweep(ax: Axes, result: Comparison) -> None:
    sizes = [size.n for size in result.sweep]
    curves = {"cpu": "cpu", "other": result.device, "with_copies": f"{result.device} with copies"}
    for number, (field, label) in enumerate(curves.items()):
        times = [1e6 * getattr(size, field) for size in result.sweep]
        ax.plot(sizes, times, label=label, **style(number))
    n = result.crossover(with_copies=False)
    if n is not None:
        ax.axvline(n, color="grey", linestyle=":")
    verdict = "does not win at these sizes" if n is None else f"wins from n = {n}"
    ax.set(ylabel="microseconds", title=f"{result.device} {verdict}")


def _reads(ax: Axes, result: Comparison) -> None:
    sizes = np.array([size.n for size in result.sweep])
    ax.plot(sizes, 2 * sizes**3, label="two for each multiply-add", **style(0))
    ax.plot(sizes, [size.reads or 0 for size in result.sweep], label="with tiles", **style(1))
    ax.set(ylabel="reads of global memory", title="What tiles save")
