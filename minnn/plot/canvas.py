"""What all the plots share: a figure to draw on, the colours, and reading the user's input."""

from typing import Any, cast

from matplotlib import figure, pyplot
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from numpy.typing import NDArray

from minnn import dtypes
from minnn.tensor import Tensor

#: Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
#: One more than there are colours, so that 56 series pass before a pairing comes again.
MARKERS = "os^DvPX*"


def style(number: int) -> dict[str, Any]:
    """The colour and the marker of a series: either one tells it from its neighbours."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


class Figure(figure.Figure):
    """A notebook shows a cell's last value and then every open figure, which would be twice."""

    def _repr_html_(self) -> Any:
        if "inline" in pyplot.get_backend():
            pyplot.close(self)
        return super()._repr_html_()


def new_figure(width: float, height: float) -> figure.Figure:
    """A figure of this many inches that pyplot knows, so that ``plt.show()`` shows it."""
    return pyplot.figure(figsize=(width, height), layout="compressed", FigureClass=Figure)


def whole(part: Axes | FigureBase) -> figure.Figure:
    """The figure that an Axes or a SubFigure belongs to."""
    return cast(figure.Figure, part.get_figure(root=True))


def points(part: Axes | FigureBase) -> tuple[float, float]:
    """The width and height of a part of a figure, in the unit of font sizes."""
    scale = 72 / whole(part).dpi
    return part.bbox.width * scale, part.bbox.height * scale  # type: ignore[union-attr]


def read(data: object) -> NDArray[Any]:
    """The numbers of a tensor on any device, of a list of such, or of any array-like."""
    if isinstance(data, list | tuple):
        data = [item._read() if isinstance(item, Tensor) else item for item in data]
    return dtypes.read_numbers(data._read() if isinstance(data, Tensor) else data)


def literal(text: object, longest: int = 24) -> str:
    """The user's text, cut to length, in the form that matplotlib draws letter for letter."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    if len(shown) > longest:  # names of one family tend to differ at their ends
        shown = f"{shown[: longest // 2]}…{shown[len(shown) - (longest - 1) // 2 :]}"
    return shown.replace("$", r"\$")


def legend(ax: Axes, entries: list[tuple[Any, str]], **options: Any) -> None:
    """A legend of (artist, label). Labels go in afterwards: matplotlib drops those like ``_a``."""
    made = ax.legend([artist for artist, _ in entries], [""] * len(entries), **options)
    for text, (_, label) in zip(made.get_texts(), entries, strict=True):
        text.set_text(label)
