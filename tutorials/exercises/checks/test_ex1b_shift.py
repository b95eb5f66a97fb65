from hints import expect, without

from minnn import Tensor

PICTURE = Tensor([[[[1.0, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]]])

own_work = without("pad")


def test_down_and_right(answer):
    hint = "Rows are axis 2 and columns axis 3. What leaves one side must not come in at the other."
    expect(answer.shift(PICTURE, 1, 2), [[[[0, 0, 0, 0], [0, 0, 1, 2], [0, 0, 5, 6]]]], hint)


def test_up_and_left(answer):
    hint = "A negative number in a slice counts from the end."
    expect(answer.shift(PICTURE, -2, -1), [[[[10, 11, 12, 0], [0] * 4, [0] * 4]]], hint)


def test_each_image_of_a_batch_along_one_axis(answer):
    images = Tensor([[[[1.0, 2], [3, 4]]], [[[5, 6], [7, 8]]]])
    hint = "A move of 0 needs care: the slice [:-0] is empty."
    expect(answer.shift(images, 0, 1), [[[[0, 1], [0, 3]]], [[[0, 5], [0, 7]]]], hint)
    expect(answer.shift(images, -1, 0), [[[[3, 4], [0, 0]]], [[[7, 8], [0, 0]]]], hint)
