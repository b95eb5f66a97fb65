"""``fit``: the hand-written loop, with bookkeeping."""

import numpy as np
import pytest
from op_table import assert_close, read

import minnn
from minnn import Tensor, nn, optim


def problem(device, rows=45):
    """A model, its optimizer, and points whose class is the largest of their three coordinates."""
    minnn.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 3))
    x = minnn.normal((rows, 3))
    optimizer = optim.SGD(model.parameters(), optim.linear_decay(0.2, 100), momentum=0.9)
    return model.to_device(device), optimizer, x.to_device(device), x.argmax(1).to_device(device)


def fit(model, optimizer, x, y, **options):
    usual = {"loss": minnn.cross_entropy, "epochs": 3, "batch_size": 8, "progress": False}
    return minnn.fit(model, x, y, optimizer=optimizer, **usual | options)


def test_fit_is_the_hand_written_loop(device):
    fitted, *rest = problem(device)
    history = fit(fitted, *rest)
    model, optimizer, x, y = problem(device)
    means = []
    for _ in range(3):
        total = 0
        for points, labels in minnn.data.batches(x, y, batch_size=8, shuffle=True):
            optimizer.zero_grad()
            loss = minnn.cross_entropy(model(points), labels)
            loss.backward()
            optimizer.step()
            total += loss.item() * len(labels)
        means.append(total / len(y))
    assert history.loss == pytest.approx(means, abs=1e-5)
    assert (history.val_loss, history.val_accuracy) == ([], [])
    assert [seconds > 0 for seconds in history.seconds] == [True] * 3
    for ours, by_hand in zip(fitted.parameters(), model.parameters(), strict=True):
        assert_close(ours, by_hand)


def test_fit_gives_the_same_history_on_every_device(kernel_device):
    wanted = fit(*problem("cpu")).loss
    assert fit(*problem(kernel_device)).loss == pytest.approx(wanted, abs=1e-4)


def test_fit_learns_and_validates_after_each_epoch(device):
    model, optimizer, x, y = problem(device, rows=300)
    validation = x[200:], y[200:]
    history = fit(
        model, optimizer, x[:200], y[:200], batch_size=20, epochs=6, validation=validation
    )
    final = minnn.evaluate(model, *validation, loss=minnn.cross_entropy)
    assert len(history.val_loss) == len(history.val_accuracy) == 6
    assert (history.val_loss[-1], history.val_accuracy[-1]) == (final.loss, final.accuracy)
    assert final.accuracy > 0.85


def test_fit_takes_arrays_and_any_callable_as_the_loss():
    x = np.linspace(-1, 1, 40)[:, None]
    model = nn.Linear(1, 1)
    history = fit(
        model, optim.SGD(model.parameters(), lr=0.3), x, 3 * x - 2,
        loss=lambda guess, truth: ((guess - truth) ** 2).mean(), epochs=15, validation=(x, 3 * x),
    )  # fmt: skip
    assert (model.weight.item(), model.bias.item()) == pytest.approx((3, -2), abs=1e-3)
    assert history.val_accuracy == [None] * 15


def test_fit_trains_in_training_mode_and_gives_the_mode_back():
    model, *rest = problem("cpu")
    losses = fit(model.eval(), *rest).loss
    assert not model.training
    assert losses == fit(*problem("cpu")).loss


@pytest.mark.parametrize("where", ["training", "validation"])
@pytest.mark.parametrize("label", [3, -1])
def test_fit_checks_every_label_before_its_first_step(device, where, label):
    model, optimizer, x, y = problem(device)
    bad, before = y.to_host().numpy(), read(model[0].weight)
    bad[-1] = label
    labels = {"training": y, "validation": y, where: Tensor(bad, device=device)}
    with pytest.raises(ValueError, match="from 0 to 2"):
        fit(model, optimizer, x, labels["training"], validation=(x, labels["validation"]))
    np.testing.assert_array_equal(read(model[0].weight), before)


def test_fit_needs_the_data_on_the_models_device(kernel_device):
    model, optimizer, x, y = problem(kernel_device)
    with pytest.raises(minnn.DeviceError, match="to_device"):
        fit(model, optimizer, x.to_host(), y.to_host())


def test_fit_refuses_data_without_a_target_for_each_row():
    model, optimizer, x, y = problem("cpu")
    with pytest.raises(minnn.ShapeError, match="same number of rows"):
        fit(model, optimizer, x, y[1:])
    with pytest.raises(ValueError, match="no rows"):
        fit(model, optimizer, x[:0], y[:0])


def test_progress_is_shown_only_when_asked(capsys):
    fit(*problem("cpu"))
    assert capsys.readouterr() == ("", "")
    fit(*problem("cpu"), progress=True)
    assert "epoch 3/3" in "".join(capsys.readouterr())
