import numpy as np
from hints import expect, expect_budget

import minnn


def test_sums_of_eight(answer):
    hint = "The last threads of a block need values from beyond the block's own 64."
    for length in (8, 71, 72, 200):
        x = minnn.normal(length)
        sums = np.convolve(x.numpy(), np.ones(8), "valid")
        expect(answer.moving_sum(x.to_device("sim")), sums, hint)


def test_the_budget(answer):
    x = minnn.normal(3 * 64 + 7, device="sim")
    hint = "Fill the shared array, wait at a barrier, then add up from the shared array alone."
    budget = {"reads": 3 * (64 + 7), "writes": 3 * 64}
    expect_budget(answer.moving_sum, x, kernel="moving_sum_kernel", **budget, hint=hint)
