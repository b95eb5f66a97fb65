import math

from hints import expect, expect_gradients, without

import minnn
from minnn import Tensor

own_work = without("scaled_dot_product_attention")


def test_equal_scores_give_the_mean_over_the_window(answer):
    wanted = [[1, 0, 0, 0], [0.5, 0.5, 0, 0], [0, 0.5, 0.5, 0], [0, 0, 0.5, 0.5]]
    hint = "Hide a key before the softmax, with a score of -inf. A score of 0 still gets a weight."
    expect(answer.attention_weights(minnn.zeros(4, 3), minnn.ones(4, 3), 2), wanted, hint)


def test_the_scores_are_scaled(answer):
    q, k = minnn.ones(2, 4), Tensor([[0.0, 0, 0, 0], [2 * math.log(3), 0, 0, 0]])
    hint = "Row i holds query i against every key, divided by the square root of d."
    expect(answer.attention_weights(q, k, 5), [[1, 0], [0.25, 0.75]], hint)


def test_batches_heads_and_gradients(answer):
    q, k = minnn.normal((2, 3, 5, 4)), minnn.normal((2, 3, 5, 4))
    hint = "k.T reverses all the axes. Swap only the last two."
    alone = answer.attention_weights(q[1, 2], k[1, 2], 3)
    expect(answer.attention_weights(q, k, 3)[1, 2], alone, hint)
    hint = "Stay with minnn's ops: numpy() cuts the graph."
    expect_gradients(lambda q, k: answer.attention_weights(q, k, 3), q[0], k[0], hint=hint)
