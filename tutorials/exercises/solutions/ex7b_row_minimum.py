"""7b. The smallest in each row.

One block of 32 threads takes one row, which may be shorter or far longer than 32. Let each thread
look at every 32nd element, and then have the threads combine their findings in shared memory.

Budget: one read for each element, and one write for each row.
"""

import math
from typing import Any

from numba import cuda, float32

import minnn
from minnn import Tensor

THREADS = 32


@cuda.jit
def row_minimum_kernel(out: Any, x: Any) -> None:
    """Block number ``row`` writes ``out[row]``."""
    # BEGIN SOLUTION
    found = cuda.shared.array(THREADS, float32)
    row, thread = cuda.blockIdx.x, cuda.threadIdx.x
    smallest = float32(math.inf)
    for column in range(thread, x.shape[1], THREADS):
        smallest = min(smallest, x[row, column])
    found[thread] = smallest
    half = THREADS // 2
    while half > 0:
        cuda.syncthreads()
        if thread < half:
            found[thread] = min(found[thread], found[thread + half])
        half //= 2
    if thread == 0:
        out[row] = found[0]
    # STUDENT: pass  # your code here
    # END SOLUTION


def row_minimum(x: Tensor) -> Tensor:
    return minnn.launch(row_minimum_kernel, x, out=len(x), grid=len(x), block=THREADS)
