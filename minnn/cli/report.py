"""One page about a finished run."""

from pathlib import Path

from minnn import Tensor
from minnn.data.idx import Examples
from minnn.training.loop import Trainer


def write_report(path: Path, title: str, trainer: Trainer, test: Examples, scores: Tensor) -> None:
    """Draw the loss, the first layer's weights, the confusion matrix and the worst mistakes."""
    from matplotlib.figure import Figure  # not pyplot, which would look for a screen

    from minnn import plot

    page = Figure(figsize=(12, 10), layout="constrained")
    page.suptitle(title, size="xx-large")
    cells = page.add_gridspec(2, 2, wspace=0.04, hspace=0.04)
    loss, weights, confusion, mistakes = (page.add_subfigure(cells[n]) for n in range(4))
    plot.history(trainer.history, ax=loss.subplots())
    plot.weights(trainer.model, figure=weights)
    plot.confusion(scores, test[1], ax=confusion.subplots())
    plot.mistakes(test[0], scores, test[1], figure=mistakes)
    page.savefig(path)
