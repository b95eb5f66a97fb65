"""Parameter groups and PyTorch's schedulers: against PyTorch, under ``fit`` and in checkpoints."""

import pytest
from op_table import assert_close

import minnn
from minnn import nn, optim

SCHEDULERS = [
    ("StepLR", {"step_size": 2, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [0, 3, 3, 5]}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("LambdaLR", {"lr_lambda": lambda t: (t + 1) / 10}),
    ("CosineAnnealingLR", {"T_max": 3, "eta_min": 0.01}),
    ("ReduceLROnPlateau", {"patience": 1, "min_lr": 0.002}),
    ("ReduceLROnPlateau", {"mode": "max", "patience": 2, "factor": 0.5}),
]
schedulers = pytest.mark.parametrize(
    ("name", "settings"), SCHEDULERS, ids=[n for n, _ in SCHEDULERS]
)


class Run:
    def __init__(self, torch, name="StepLR", settings=SCHEDULERS[0][1]):
        self.torch, self.model = torch, torch.nn.Linear(2, 1)
        torch.nn.init.ones_(self.model.weight)
        torch.nn.init.ones_(self.model.bias)
        groups = [
            {"params": self.model.weight, "weight_decay": 0.1},
            {"params": [self.model.bias], "lr": 0.02, "momentum": 0},
        ]
        self.optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.9)
        self.scheduler = getattr(torch.optim.lr_scheduler, name)(self.optimizer, **settings)

    def train(self, steps):
        for step in steps:
            self.optimizer.zero_grad()
            (self.model(self.torch.tensor([1.0, -0.5])) ** 2).sum().backward()
            self.optimizer.step()
            metric = [abs(step - 2)] if "Plateau" in type(self.scheduler).__name__ else []
            self.scheduler.step(*metric)
        weights = [x for each in self.model.parameters() for x in each.flatten().tolist()]
        return [*weights, *self.scheduler.get_last_lr()]


@schedulers
def test_groups_under_a_scheduler_follow_pytorch(torch, name, settings):
    run, twin = Run(minnn, name, settings), Run(torch, name, settings)
    for step in range(12):
        assert run.train([step]) == pytest.approx(twin.train([step]), abs=1e-6)


@schedulers
def test_a_checkpoint_resumes_groups_and_scheduler(name, settings, tmp_path):
    run, resumed = Run(minnn, name, settings), Run(minnn, name, settings)
    run.train(range(5))
    minnn.save(tmp_path / "run", run.model, run.optimizer)
    minnn.load(tmp_path / "run", resumed.model, resumed.optimizer)
    assert resumed.train(range(5, 12)) == run.train(range(5, 12))


def test_state_dicts_resume_them_too():
    run, resumed = Run(minnn), Run(minnn)
    run.train(range(3))
    for part in ("model", "optimizer", "scheduler"):
        getattr(resumed, part).load_state_dict(getattr(run, part).state_dict())
    assert resumed.train(range(3, 8)) == run.train(range(3, 8))


def test_a_checkpoint_is_not_loaded_without_its_groups(tmp_path):
    run = Run(minnn)
    minnn.save(tmp_path / "run", run.model, run.optimizer)
    with pytest.raises(ValueError, match="had 2 parameter groups, but this one has 0"):
        minnn.load(tmp_path / "run", run.model, optim.SGD(run.model.parameters(), 0.1))


def test_the_one_group_of_a_plain_optimizer_is_its_settings():
    optimizer = optim.Adam(nn.Linear(1, 1).parameters())
    optimizer.param_groups[0]["lr"] = 0.5
    assert optimizer.rate == 0.5


def fit(model, optimizer, device="cpu", epochs=1):
    x, y = minnn.ones(10, 2, device=device), minnn.zeros(10, 1, device=device)
    options = {"epochs": epochs, "batch_size": 2, "progress": False}
    minnn.fit(model, x, y, loss=minnn.mse_loss, optimizer=optimizer, **options)


def test_fit_honours_groups_on_every_device(kernel_device):
    run, twin = Run(minnn), Run(minnn)
    fit(run.model.to(kernel_device), run.optimizer, kernel_device)
    for _ in range(5):
        twin.optimizer.zero_grad()
        (twin.model(minnn.ones(2)) ** 2).sum().backward()
        twin.optimizer.step()
    assert_close(run.model.weight, twin.model.weight)
    assert_close(run.model.bias, twin.model.bias)


def test_fit_does_not_leave_a_scheduler_standing():
    run = Run(minnn)
    with pytest.raises(ValueError, match=r"fit\(epochs=1\) and scheduler.step\(\)"):
        fit(run.model, run.optimizer, epochs=2)
