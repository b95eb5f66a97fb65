"""8c. The fastest product is the one you skip.

An (N, K) by (K, M) product takes N * K * M multiplications. (A @ B) @ C and A @ (B @ C) are the
same matrix, yet one can cost a hundred times the other: more than any kernel wins back.
"""

from minnn import Tensor


def chain(matrices: list[Tensor]) -> Tensor:
    """The product of one to eight matrices, by ``@``, with the fewest multiplications in all.

    Choose the brackets from the shapes, before you multiply anything.
    """
    # BEGIN SOLUTION
    if len(matrices) == 1:
        return matrices[0]

    def cheapest(part: list[Tensor]) -> tuple[int, int]:
        """The least cost of this part, and where its last product cuts it."""
        rows, columns = part[0].shape[0], part[-1].shape[1]
        choices = []
        for cut in range(1, len(part)):
            halves = cheapest(part[:cut])[0] + cheapest(part[cut:])[0]
            choices.append((halves + rows * part[cut].shape[0] * columns, cut))
        return min(choices, default=(0, 0))

    _, cut = cheapest(matrices)
    return chain(matrices[:cut]) @ chain(matrices[cut:])
    # END SOLUTION
