from hints import expect, require

import minnn
from minnn import nn


def expect_as_all_at_once(layer, x, hint):
    __tracebackhide__ = True
    q, k, v = layer.query(x), layer.key(x), layer.value(x)
    wanted = minnn.scaled_dot_product_attention(q, k, v, is_causal=True)
    for position in range(x.shape[1]):
        expect(layer(x[:, position]), wanted[:, position], hint)


def test_one_at_a_time_equals_all_at_once(answer):
    hint = "The new query sees every key so far, its own included, so it needs no mask."
    expect_as_all_at_once(answer.CachedAttention(4), minnn.normal((2, 6, 4), std=3), hint)


def test_reset_begins_a_new_text(answer):
    layer = answer.CachedAttention(4)
    layer(minnn.normal((3, 4)))
    layer.reset()
    expect_as_all_at_once(layer, minnn.normal((3, 1, 4)), "Empty both the keys and the values.")


def test_nothing_is_computed_twice(answer, monkeypatch):
    layer, forward, rows = answer.CachedAttention(4), nn.Linear.forward, []
    monkeypatch.setattr(
        nn.Linear, "forward", lambda self, x: rows.append(x.size // 4) or forward(self, x)
    )
    for _ in range(10):
        layer(minnn.normal((1, 4)))
    hint = "Hint: Keep the keys and the values, and not the inputs that they came from."
    require(sum(rows) == 30, f"The linear layers saw {sum(rows)} rows, and 30 are needed.\n{hint}")
