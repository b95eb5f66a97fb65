"""2c. There and back, once.

Multiply a vector by a matrix again and again, scaling it to length 1 each time, and it turns toward
the matrix's leading eigenvector. This is power iteration. A copy between host and device makes a
GPU wait, so your budget is two copies to the device and one back, however many steps there are.
"""

import minnn
from minnn import Tensor


def power_iteration(matrix: Tensor, vector: Tensor, steps: int, device: str) -> Tensor:
    """Repeat ``v = matrix @ v``, ``v = v / length of v`` on ``device``, from ``v = vector``.

    ``matrix`` (N, N), ``vector`` (N,) and the result (N,) are on the host.
    """
    # BEGIN SOLUTION
    matrix, vector = matrix.to_device(device), vector.to_device(device)
    for _ in range(steps):
        vector = matrix @ vector
        vector = vector / minnn.norm(vector)
    return vector.to_host()
    # END SOLUTION
