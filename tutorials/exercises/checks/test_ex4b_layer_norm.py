from hints import expect, expect_gradients, require, without

import minnn
from minnn import Tensor

own_work = without("layer_norm")


def test_each_sample_is_normalised_alone(answer):
    x = Tensor([[[1.0, 3], [50, 10]], [[7, 7], [-4, 4]]])
    hint = "Take the mean and the variance over the last axis, with keepdims=True."
    expect(answer.LayerNorm(2)(x), [[[-1, 1], [1, -1]], [[0, 0], [-1, 1]]], hint)


def test_weight_bias_and_eps(answer):
    layer = answer.LayerNorm(2, eps=9)
    names = sorted(name for name, _ in layer.named_parameters())
    require(names == ["bias", "weight"], f"It learns {names}.\nHint: Use nn.Parameter.")
    layer.load_state_dict({"weight": [10.0, 5], "bias": [1.0, 2]})
    expect(layer(Tensor([[0.0, 8]])), [[-7, 6]], "eps goes under the root. Scale, then shift.")


def test_gradients(answer):
    hint = "numpy(), item() and detach() cut the graph, and the mean depends on x too."
    expect_gradients(answer.LayerNorm(4), minnn.normal((3, 4)), hint=hint)
