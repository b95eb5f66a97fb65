"""5c. Knowing when to stop.

A model that has begun to overfit gets worse on validation data with each epoch. The loss is noisy,
though, so wait a little before giving up, and then go back to the best weights.
``state_dict`` and ``load_state_dict`` help.
"""

import math
from collections.abc import Callable

from minnn import nn


def train_until_stale(model: nn.Layer, epoch: Callable[[], float], patience: int) -> float:
    """Call ``epoch()``, which trains the model for an epoch and returns its validation loss.

    Stop when ``patience`` epochs in a row have failed to go below the best loss so far.
    Give the model the weights of its best epoch, and return that epoch's loss.
    """
    # BEGIN SOLUTION
    best, weights, waited = math.inf, model.state_dict(), 0
    while waited < patience:
        loss = epoch()
        waited += 1
        if loss < best:
            best, weights, waited = loss, model.state_dict(), 0
    model.load_state_dict(weights)
    return best
    # END SOLUTION
