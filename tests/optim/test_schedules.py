"""Learning rates that fall."""

import pytest

from minnn import optim


@pytest.mark.parametrize(
    ("schedule", "name", "settings"),
    [
        (optim.linear_decay(0.4, 10, final=0.1), "LinearLR", (1, 0.25, 10)),
        (optim.cosine_decay(0.4, 12, final=0.1), "CosineAnnealingLR", (12, 0.1)),
        (optim.step_decay(0.4, 5, gamma=0.5), "StepLR", (5, 0.5)),
        (optim.step_decay(0.4, 5), "StepLR", (5,)),
    ],
)
def test_a_schedule_equals_pytorchs(torch, schedule, name, settings):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.4)
    scheduler = getattr(torch.optim.lr_scheduler, name)(optimizer, *settings)
    for step in range(13):
        assert schedule(step) == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()


@pytest.mark.parametrize("decay", [optim.linear_decay, optim.cosine_decay])
def test_a_decay_ends_at_zero_and_stays_there(decay):
    assert [decay(0.4, 10)(step) for step in (0, 5, 10, 15)] == pytest.approx([0.4, 0.2, 0, 0])


@pytest.mark.parametrize("decay", [optim.linear_decay, optim.cosine_decay, optim.step_decay])
def test_a_decay_over_no_steps_is_refused(decay):
    with pytest.raises(ValueError, match="at least 1"):
        decay(0.1, 0)
