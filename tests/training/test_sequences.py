"""``fit``, ``evaluate`` and ``summary`` on a language model."""

import numpy as np
import pytest
from op_table import assert_close

import minnn
from minnn import Tensor, nn, optim


class Tiny(nn.Layer):
    def __init__(self):
        self.letters, self.norm, self.out = nn.Embedding(5, 4), nn.LayerNorm(4), nn.Linear(4, 5)

    def forward(self, text):
        x = self.norm(self.letters(text))
        x = x + minnn.scaled_dot_product_attention(x, x, x, dropout_p=0.1, is_causal=True)
        return minnn.swapaxes(self.out(minnn.gelu(x)), 1, 2)


def counting(rows, device="cpu"):
    text = (np.arange(rows)[:, None] + np.arange(4)) % 5
    return Tensor(text[:, :-1], device=device), Tensor(text[:, 1:], device=device)


def trained(x, y, loss=minnn.cross_entropy, lr=0.05, epochs=1, **options):
    minnn.manual_seed(0)
    model = Tiny().to_device(x.device)
    options |= {"optimizer": optim.AdamW(model.parameters(), lr), "progress": False}
    return model, minnn.fit(model, x, y, loss=loss, epochs=epochs, batch_size=2, **options)


def test_a_language_model_learns_to_count():
    _, history = trained(*counting(20), epochs=8, validation=counting(5))
    assert history.val_accuracy[-1] == 1


def test_its_step_is_replayed_with_ignored_labels(kernel_device):
    loss = nn.CrossEntropyLoss(ignore_index=2)
    model, _ = trained(*counting(12, kernel_device), loss, lr=0.01, replay=True)
    twin, _ = trained(*counting(12), loss, lr=0.01)
    for got, wanted in zip(model.parameters(), twin.parameters(), strict=True):
        assert_close(got, wanted, terms=10)


def test_accuracy_is_over_the_positions_that_count():
    scores = minnn.swapaxes(minnn.data.one_hot([[0, 1, 2, 2]], 3), 1, 2)
    assert minnn.evaluate(nn.Identity(), scores, [[0, 1, 2, 0]]).accuracy == 0.75
    loss = nn.CrossEntropyLoss(ignore_index=-1)
    assert minnn.evaluate(nn.Identity(), scores, [[0, -1, -1, 0]], loss=loss).accuracy == 0.5


def test_a_label_out_of_range_is_found_at_the_first_step():
    x, y = counting(20)
    with pytest.raises(ValueError, match="with 5 classes"):
        trained(x, y, validation=(x, y + 1))


def test_a_model_that_learns_nothing_is_not_told_to_scale_its_tokens():
    with pytest.warns(UserWarning, match=r"gives 1.61. Try another learning rate"):
        trained(*counting(200), lr=0)


def test_classes_on_the_last_axis_get_the_fix():
    with pytest.raises(minnn.ShapeError, match=r"swapaxes\(scores, 1, 2\)"):
        minnn.cross_entropy(minnn.zeros(2, 3, 5), counting(2)[1])


def test_summary_feeds_tokens(capsys):
    Tiny().summary((2, 3))
    assert "(letters) Embedding   (2, 3, 4)" in capsys.readouterr().out


@pytest.mark.parametrize("token", [-1, 5])
def test_a_token_out_of_range(token, device):
    with pytest.raises(IndexError, match="use 0 to 4"):
        nn.Embedding(5, 2).to_device(device)(Tensor([token], device=device)).sum().item()
