"""8b. Three launches in one.

``gate * sigmoid(gate) * value`` is the gated unit of many language models. As three tensor
operations it takes three launches, five reads and three writes for each element, and nearly all of
its time goes on memory. Write one kernel for it, and this time the launch as well.

Budget: one launch, two reads and one write for each element.
"""

import math
from typing import Any

from numba import cuda

import minnn
from minnn import Tensor


@cuda.jit
def gated_kernel(out: Any, gate: Any, value: Any) -> None:
    """Inside a kernel, the exponential is ``math.exp``."""
    # BEGIN SOLUTION
    position = cuda.grid(1)
    if position < out.shape[0]:
        opening = gate[position]
        out[position] = opening / (1 + math.exp(-opening)) * value[position]
    # STUDENT: pass  # your code here
    # END SOLUTION


def gated(gate: Tensor, value: Tensor) -> Tensor:
    """Run the kernel with ``minnn.launch``, on two device tensors of shape (N,), for any N > 0."""
    # BEGIN SOLUTION
    blocks = (len(gate) + 255) // 256
    return minnn.launch(gated_kernel, gate, value, out=gate.shape, grid=blocks, block=256)
    # END SOLUTION
