import functools
import itertools

import numpy as np
from hints import expect, require

import minnn


def expect_cost(answer, sides, least, hint):
    """Multiply matrices of shapes (sides[0], sides[1]), (sides[1], sides[2]) and so on."""
    __tracebackhide__ = True
    matrices = [minnn.uniform(shape) for shape in itertools.pairwise(sides)]
    product = functools.reduce(np.matmul, [matrix.numpy() for matrix in matrices])
    costs = []

    def counted(a, b):
        costs.append(a.size * b.shape[1])
        return a @ b

    with minnn.use_matmul(counted):
        result = answer.chain(matrices)
    expect(result, product, "Brackets may move, but the matrices keep their order.")
    require(len(costs) >= len(matrices) - 1, "Multiply tensors with @, two at a time.")
    require(sum(costs) == least, f"{sum(costs)} multiplications; {least} will do.\nHint: {hint}")


def test_up_to_three_matrices(answer):
    hint = "Work out the cost of both ways from the shapes."
    expect_cost(answer, [3, 4], 0, hint)
    expect_cost(answer, [50, 2, 50, 2], 400, hint)
    expect_cost(answer, [2, 50, 2, 50], 400, hint)


def test_long_chains(answer):
    hint = "Taking the cheapest product first can lose. Try every place for the last product."
    expect_cost(answer, [40, 2, 30, 3, 25, 4], 824, hint)
    expect_cost(answer, [9, 20, 7, 31, 4, 18, 12, 26, 5], 4960, hint)
