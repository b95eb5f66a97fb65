import pytest
from hints import expect

import minnn
from minnn import nn


@pytest.mark.parametrize("has_bias", [True, False], ids=["with a bias", "without"])
def test_one_convolution_does_the_work_of_both(answer, has_bias):
    conv, norm = nn.Conv2d(3, 3, 3, bias=has_bias), nn.BatchNorm2d(3, eps=0.1).eval()
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.2, 2)
    x = minnn.normal((2, 3, 5, 5))
    before = norm(conv(x))
    weight, bias = answer.fold(conv, norm)
    expect(norm(conv(x)), before, "The two layers have changed. Make new tensors.")
    hint = (
        "Each output channel has its own scale: which axis of the weight is that? "
        "The old bias is scaled too, and eps counts."
    )
    expect(minnn.conv2d(x, weight, bias), before, hint)
