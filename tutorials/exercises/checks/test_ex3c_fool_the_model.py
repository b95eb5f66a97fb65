from hints import expect, require

from minnn import Tensor, nn


def model():
    layer = nn.Linear(3, 2)
    layer.load_state_dict({"weight": [[2.0, -1, 0.5], [0, 1, 0]], "bias": [0.0, 0]})
    return layer


def test_each_pixel_takes_a_whole_step_uphill(answer):
    fooled = answer.fool(model(), Tensor([[0.5] * 3] * 2), Tensor([0, 1]), 0.1)
    hint = "Only the sign of the gradient matters, and the loss should go up, not down."
    expect(fooled, [[0.4, 0.6, 0.4], [0.6, 0.4, 0.6]], hint)


def test_pixels_stay_pixels(answer):
    fooled = answer.fool(model(), Tensor([[0.1, 0.9, 1]]), Tensor([0]), 0.25)
    expect(fooled, [[0, 1, 0.75]], "minnn.minimum and minnn.maximum keep values in a range.")


def test_the_images_are_left_alone(answer):
    images = Tensor([[0.5] * 3])
    answer.fool(model(), images, Tensor([0]), 0.1)
    expect(images, [[0.5] * 3], "Work on a copy.")
    require(not images.requires_grad, "images now requires a gradient.\nHint: Work on a copy.")
