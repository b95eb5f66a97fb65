"""1a. Second guesses.

A classifier that takes a 4 for a 9 often had 4 as its second guess. Top-k accuracy is the fraction
of rows whose label is among the k highest scores, so top-1 accuracy is the usual kind.
"""

import numpy as np

from minnn import Tensor


def top_k_accuracy(scores: Tensor, labels: Tensor, k: int) -> float:
    """``scores`` is (N, classes) with no ties in a row, and ``labels`` is (N,).

    Both are on the host, so ``.numpy()`` gives you arrays to work on. Use those, and not minnn's
    own ``topk`` and ``sort``.
    """
    # BEGIN SOLUTION
    guesses = np.argsort(-scores.numpy(), axis=1)[:, :k]
    return float((guesses == labels.numpy()[:, None]).any(axis=1).mean())
    # END SOLUTION
