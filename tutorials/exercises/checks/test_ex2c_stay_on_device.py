from hints import expect, require

import minnn
from minnn import Tensor

MATRIX, START = Tensor([[3.0, 1], [4, 3]]), Tensor([1.0, 0])


def test_it_finds_the_eigenvector(answer):
    hint = "Multiply first, then scale to length 1, in every step."
    expect(answer.power_iteration(MATRIX, START, 1, "cpu"), [0.6, 0.8], hint)
    expect(answer.power_iteration(MATRIX, START, 100, "cpu"), [0.44721, 0.89443], hint)


def test_two_copies_there_and_one_back(answer):
    answer.power_iteration(MATRIX, START, 1, "sim")  # a first call uploads constants of minnn's
    with minnn.profile() as profile:
        result = answer.power_iteration(MATRIX, START, 20, "sim")
    expect(result, [0.44721, 0.89443], "The same code should serve every device.")
    require(result.device == "cpu", "The result should come back to the host.")
    require(profile.launches >= 20, "The steps should run on the device.")
    directions = [copy.direction for copy in profile.copies]
    there, back = directions.count("to_device"), directions.count("to_host")
    require(
        there <= 2 and back <= 1,
        f"{there} copies to the device and {back} back.\n"
        "Hint: item(), float(), print() and `if` each copy a tensor to the host.",
    )
