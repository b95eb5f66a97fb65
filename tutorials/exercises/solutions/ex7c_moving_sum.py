"""7c. Neighbours who share.

out[i] = x[i] + x[i + 1] + ... + x[i + 7], so ``out`` is 7 elements shorter than x. If every thread
fetches its own eight values, each is read eight times. Have the block fetch what it needs into
shared memory once. It needs a few more values than it has threads.

Budget: 64 + 7 reads for each block, and one write for each output.
"""

from typing import Any

from numba import cuda, float32

import minnn
from minnn import Tensor

THREADS = 64
WINDOW = 8
SPAN = THREADS + WINDOW - 1


@cuda.jit
def moving_sum_kernel(out: Any, x: Any) -> None:
    """One thread writes one output."""
    # BEGIN SOLUTION
    values = cuda.shared.array(SPAN, float32)
    start, thread = cuda.blockIdx.x * THREADS, cuda.threadIdx.x
    for place in range(thread, SPAN, THREADS):
        if start + place < x.shape[0]:
            values[place] = x[start + place]
    cuda.syncthreads()
    if start + thread < out.shape[0]:
        total = float32(0)
        for offset in range(WINDOW):
            total += values[thread + offset]
        out[start + thread] = total
    # STUDENT: pass  # your code here
    # END SOLUTION


def moving_sum(x: Tensor) -> Tensor:
    count = len(x) - WINDOW + 1
    blocks = (count + THREADS - 1) // THREADS
    return minnn.launch(moving_sum_kernel, x, out=count, grid=blocks, block=THREADS)
