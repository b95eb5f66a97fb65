from hints import expect, without

from minnn import Tensor

SCORES = Tensor([[0.1, 0.7, 0.2], [5, -1, 3], [-3, -2, -1], [2, 9, 4], [8, 1, 0]])
LABELS = Tensor([1, 2, 0, 1, 1])

own_work = without("topk", "sort")


def test_one_guess_is_the_usual_accuracy(answer):
    hint = "The best guess has the highest score, and NumPy sorts the lowest first."
    expect(answer.top_k_accuracy(SCORES, LABELS, 1), 0.4, hint)


def test_more_guesses(answer):
    hint = "A row counts if any of its k best guesses is right. Divide by the number of rows."
    expect(answer.top_k_accuracy(SCORES, LABELS, 2), 0.8, hint)
    expect(answer.top_k_accuracy(SCORES, LABELS, 3), 1.0, hint)
