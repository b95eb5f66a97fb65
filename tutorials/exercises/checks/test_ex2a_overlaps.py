from hints import expect, require

import minnn
from minnn import Tensor

A, B = [[0.0, 0, 4, 2], [1, 1, 2, 2], [0, 0, 2, 4]], [[0.0, 0, 4, 2], [1, 0, 5, 3]]
OVERLAPS = [[1, 6 / 14], [1 / 8, 1 / 12], [4 / 12, 3 / 17]]


def test_every_pair(answer):
    hint = "Give a's boxes an extra axis of length 1. The union counts the shared part only once."
    expect(answer.overlaps(Tensor(A), Tensor(B)), OVERLAPS, hint)


def test_boxes_that_do_not_meet(answer):
    result = answer.overlaps(Tensor([[0.0, 0, 2, 2]]), Tensor([[3.0, 0, 5, 2], [3, 3, 5, 5]]))
    expect(result, [[0, 0]], "A width cannot be negative, and two negative sides make no area.")


def test_on_a_device_without_a_loop(answer):
    a, b = Tensor(A * 50, device="sim"), Tensor(B * 50, device="sim")
    with minnn.profile() as profile:
        result = answer.overlaps(a, b)
    expect(result[:3, :2], OVERLAPS, "The same code should serve every device.")
    require(result.device == "sim", "The result should be on the device of the boxes.")
    hint = "Use a few operations on whole tensors, and no loop."
    require(0 < profile.launches < 100, f"{profile.launches} launches.\nHint: {hint}")
