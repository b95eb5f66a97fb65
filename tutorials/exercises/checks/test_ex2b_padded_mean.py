from math import inf, nan

from hints import expect, require

from minnn import Tensor


def test_only_the_real_part_counts(answer):
    rows, lengths = Tensor([[1.0, 3, 9], [4, 9, 9], [1, 2, 6]]), Tensor([2, 1, 3])
    hint = "Compare a row of positions with a column of lengths, to mark the real elements."
    expect(answer.padded_mean(rows, lengths), [2, 4, 3], hint)


def test_any_padding(answer):
    rows, lengths = Tensor([[1.0, 3, nan], [4, inf, nan]]), Tensor([2, 1])
    hint = "0 * NaN is NaN, so multiplying by a mask does not hide the padding."
    expect(answer.padded_mean(rows, lengths), [2, 4], hint)


def test_on_a_device(answer):
    rows, lengths = Tensor([[1.0, 3, 9], [4, 9, 9]], device="sim"), Tensor([2, 1], device="sim")
    result = answer.padded_mean(rows, lengths)
    expect(result, [2, 4], "Make any new tensor on rows.device.")
    require(result.device == "sim", "The result should be on the device of the rows.")
