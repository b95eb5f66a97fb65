"""Pictures of a model, its training and its mistakes.

Each function takes tensors on any device, changes nothing that it is given, and returns a
matplotlib figure: ``savefig`` it, call ``plt.show()``, or let a notebook show it.
"""

from minnn.plot.autograd import graph
from minnn.plot.classes import confusion, decision_boundary
from minnn.plot.curves import history
from minnn.plot.devices import comparison
from minnn.plot.layers import layer_statistics
from minnn.plot.pictures import images, mistakes, weights
from minnn.plot.warps import warp

__all__ = [
    "comparison",
    "confusion",
    "decision_boundary",
    "graph",
    "history",
    "images",
    "layer_statistics",
    "mistakes",
    "warp",
    "weights",
]
