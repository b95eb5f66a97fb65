"""``predict`` and ``evaluate``."""

import numpy as np
import pytest
from op_table import assert_close

import minnn
from minnn import Tensor, nn

SCORES = [[2.0, 1.0, 0.0], [0.0, 3.0, 1.0], [0.0, 1.0, 5.0], [1.0, 0.0, 0.0]]


def passing_on(*layers, device="cpu"):
    """A model whose last Linear layer outputs its input."""
    linear = nn.Linear(1, 1, bias=False)
    linear.weight = nn.Parameter([[1]])
    return nn.Sequential(linear, *layers).to_device(device)


@pytest.mark.parametrize("rows", [0, 1, 257, 600])
def test_predict_gives_raw_outputs_for_every_row_on_the_device(device, rows):
    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout()).to_device(device)
    x = minnn.normal((rows, 3), device=device)
    outputs = minnn.predict(model, x)
    assert (outputs.device, outputs.requires_grad) == (device, False)
    assert_close(outputs, model[0](x))


def test_measuring_works_in_batches_and_gives_each_layer_its_mode_back():
    class Failing(nn.Layer):
        def forward(self, x):
            raise KeyError(len(x), self.training)

    model = nn.Sequential(nn.Dropout().eval(), Failing())
    with pytest.raises(KeyError, match=r"\(256, False\)"):
        minnn.evaluate(model, minnn.ones(1000, 2), minnn.ones(1000))
    assert [model.training, model[0].training, model[1].training] == [True, False, True]


@pytest.mark.parametrize(
    "y",
    [[0, 1, 2, 2], [[0], [1], [2], [2]], [0.0, 1.0, 2.0, 2.0], np.eye(3)[[0, 1, 2, 2]]],
    ids=["labels", "a column", "floats", "one-hot"],
)
def test_accuracy_of_a_classifier(device, y):
    result = minnn.evaluate(
        nn.Sequential(), Tensor(SCORES, device=device), Tensor(y, device=device)
    )
    assert (result.accuracy, result.loss) == (0.75, None)


def test_the_loss_is_the_mean_over_all_rows(device):
    x, y = minnn.normal((300, 4), device=device), Tensor(np.arange(300) % 4, device=device)
    result = minnn.evaluate(nn.Sequential(), x, y, loss=nn.CrossEntropyLoss())
    assert result.loss == pytest.approx(minnn.cross_entropy(x, y).item())


def test_probability_targets_count_for_their_likeliest_class():
    y = 0.1 + 0.7 * np.eye(3)[[0, 1, 2, 2]]
    assert minnn.evaluate(nn.Sequential(), SCORES, y, loss=minnn.cross_entropy).accuracy == 0.75


@pytest.mark.parametrize(
    ("last", "loss", "accuracy"),
    [
        ([], None, 1),
        ([], minnn.binary_cross_entropy_with_logits, 1),
        ([], nn.BCEWithLogitsLoss(), 1),
        ([nn.Sigmoid()], None, 1),
        ([nn.Sigmoid()], nn.BCELoss(), 1),
        ([], minnn.mse_loss, 0.75),
    ],
)
def test_one_output_says_yes_above_zero_as_a_logit_and_above_half_otherwise(
    device, last, loss, accuracy
):
    x = Tensor([[-2], [-0.2], [0.2], [2]], device=device)
    y = Tensor([[0], [0], [1], [1]], "float32", device)
    assert minnn.evaluate(passing_on(*last, device=device), x, y, loss=loss).accuracy == accuracy


def test_logits_that_happen_to_look_like_probabilities_are_still_logits():
    assert minnn.evaluate(passing_on(), [[0.1], [0.4]], [True, True]).accuracy == 1


@pytest.mark.parametrize(
    ("outputs", "y"),
    [([[1.0], [2.0]], [[0.5], [2.0]]), ([[1.0], [2.0]], [[1], [7]]), (SCORES, SCORES)],
)
def test_regression_has_no_accuracy(outputs, y):
    result = minnn.evaluate(nn.Sequential(), outputs, y, loss=minnn.mse_loss)
    assert result.accuracy is None
    assert result.loss == pytest.approx(np.mean((np.array(outputs) - y) ** 2))


def test_a_nan_output_is_never_right():
    assert minnn.evaluate(nn.Sequential(), [[np.nan, 0], [1, 0]], [0, 0]).accuracy == 0.5
    assert minnn.evaluate(passing_on(), [[np.nan], [-1]], [0, 0]).accuracy == 0.5


def test_a_nan_output_does_not_change_how_the_others_are_read():
    model = passing_on(nn.Sigmoid())
    assert minnn.evaluate(model, [[np.nan], [-1], [-1], [1]], [0, 0, 0, 1]).accuracy == 0.75


def test_evaluate_refuses_a_label_that_the_model_cannot_give():
    with pytest.raises(ValueError, match="from 0 to 2"):
        minnn.evaluate(nn.Sequential(), SCORES, [0, 1, 2, 3])
