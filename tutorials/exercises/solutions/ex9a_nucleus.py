"""9a. Nucleus sampling.

A language model gives every token some chance, and in a long text it will draw a silly one sooner
or later. Nucleus sampling (also called top-p) draws only from the likeliest tokens: the fewest
whose probabilities add up to p or more. All the others get 0.
"""

import numpy as np

from minnn import Tensor


def nucleus(probabilities: Tensor, p: float) -> Tensor:
    """For a host tensor (N, tokens): each row cut to its nucleus, and scaled to add up to 1 again.

    Every token keeps its place in its row. You may work in NumPy.
    """
    # BEGIN SOLUTION
    rows = probabilities.numpy()
    order = np.argsort(-rows, axis=1)
    ranked = np.take_along_axis(rows, order, axis=1)
    before = ranked.cumsum(axis=1) - ranked
    np.put_along_axis(rows, order, np.where(before < p, ranked, 0), axis=1)
    return Tensor(rows / rows.sum(axis=1, keepdims=True))
    # END SOLUTION
