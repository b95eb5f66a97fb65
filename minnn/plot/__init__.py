"""Pictures of a model, its training and its mistakes.

Each function takes tensors on any device, changes nothing that it is given, and returns a
matplotlib figure: ``savefig`` it, call ``plt.show()``, or let a notebook show it.
"""

from minnn.plot.classes import confusion, decision_boundary
from minnn.plot.curves import history
from minnn.plot.pictures import images, mistakes, weights

__all__ = ["confusion", "decision_boundary", "history", "images", "mistakes", "weights"]
