"""3b. An op that is not elementwise.

The running total of [1, 2, 3] is [1, 3, 6]. Add it as an op of your own, without ``minnn.cumsum``.
For ``backward``, ask which outputs each input reaches. ``minnn.concatenate`` joins pieces, and a
loop is fine here.
"""

import minnn
from minnn import Tensor


class RunningTotal(minnn.Function):
    """Used as ``RunningTotal.apply(x)``, on x of shape (N, T)."""

    def forward(self, x: Tensor) -> Tensor:
        """Return (N, T), where column t is the sum of x's columns 0 to t."""
        # BEGIN SOLUTION
        totals = [x[:, :1]]
        for column in range(1, x.shape[1]):
            totals.append(totals[-1] + x[:, column : column + 1])
        return minnn.concatenate(totals, axis=1)
        # END SOLUTION

    def backward(self, grad: Tensor) -> Tensor:
        """Given the gradient of the output, return that of x."""
        # BEGIN SOLUTION
        return self.forward(grad[:, ::-1])[:, ::-1]
        # END SOLUTION
