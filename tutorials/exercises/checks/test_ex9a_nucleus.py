from hints import expect

from minnn import Tensor


def test_the_unlikely_tokens_go(answer):
    hint = "The token that takes the sum past p is in the nucleus too. Then divide by the new sum."
    expect(answer.nucleus(Tensor([[0.5, 0.3, 0.15, 0.05]]), 0.7), [[0.625, 0.375, 0, 0]], hint)


def test_each_row_has_its_own_nucleus_in_its_own_places(answer):
    rows = Tensor([[0.1, 0.3, 0.2, 0.4], [0.05, 0.02, 0.9, 0.03], [0.3, 0.1, 0.4, 0.2]])
    wanted = [[0, 3 / 9, 2 / 9, 4 / 9], [0, 0, 1, 0], [3 / 9, 0, 4 / 9, 2 / 9]]
    expect(answer.nucleus(rows, 0.8), wanted, "Sort each row, and put it back in its old order.")


def test_the_ends_of_the_range(answer):
    row = [[0.125, 0.5, 0.375]]
    expect(answer.nucleus(Tensor(row), 0.01), [[0, 1, 0]], "The likeliest token always stays.")
    expect(answer.nucleus(Tensor(row), 0.5), [[0, 1, 0]], "A sum of exactly p is enough.")
    expect(answer.nucleus(Tensor(row), 1.0), row, "With p = 1, nothing is cut.")
