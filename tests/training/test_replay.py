"""Replaying a recorded step never changes a result."""

import gc

import numpy as np
import pytest

import minnn
from minnn import nn, optim, randomness
from minnn.backends import runtime_for
from minnn.observe import Observer

ROWS, BATCH = 23, 4  # five full batches and a short one


def problem(device, make_optimizer=None):
    minnn.manual_seed(3)
    model = nn.Sequential(
        nn.Linear(5, 7), nn.BatchNorm1d(7), nn.Dropout(0.3), nn.ReLU(), nn.Dropout(0.2),
        nn.Linear(7, 3),
    ).to_device(device)  # fmt: skip
    x = minnn.normal((ROWS, 5), device=device)
    y = minnn.Tensor(np.arange(ROWS) % 3, device=device)
    return model, (make_optimizer or adam)(model.parameters()), x, y


def adam(parameters):
    return optim.Adam(parameters, optim.cosine_decay(0.05, 15))


def sgd(parameters):
    return optim.SGD(parameters, optim.step_decay(0.1, 4, 0.5), 0.9, 1e-2, nesterov=True)


def fit(model, optimizer, x, y, loss=minnn.cross_entropy, epochs=2):
    options = {"epochs": epochs, "batch_size": BATCH, "progress": False}
    return minnn.fit(model, x, y, loss=loss, optimizer=optimizer, **options)


def own_loss(outputs, labels):
    return minnn.cross_entropy(outputs, labels)


def everything(model, optimizer):
    tensors = model.state_dict() | optimizer.state_dict()
    tensors |= {f"{n}.grad": p.grad for n, p in model.named_parameters() if p.grad is not None}
    values = {name: tensor.to_host().numpy().tobytes() for name, tensor in tensors.items()}
    return values, randomness.get_state()


@pytest.mark.parametrize("make_optimizer", [adam, sgd])
def test_replay_equals_the_eager_run_bit_for_bit(kernel_device, make_optimizer):
    outcomes, calls = [], []
    for loss in (own_loss, nn.CrossEntropyLoss()):
        model, optimizer, x, y = problem(kernel_device, make_optimizer)
        with minnn.profile() as p:
            history = fit(model, optimizer, x, y, loss, epochs=3)
        outcomes.append((history.loss, everything(model, optimizer)))
        calls.append(p.ops["cross_entropy"].calls)
    assert outcomes[0] == outcomes[1]
    assert calls == [3 * 6, 3 * 2 + 1]  # the first and last step of each epoch, and one recording


@pytest.mark.gpu
@pytest.mark.parametrize("graphs", ["0", "1"])
def test_unwatched_replay_on_a_gpu_equals_the_eager_run(graphs, monkeypatch):
    monkeypatch.setenv("MINNN_CUDA_GRAPHS", graphs)
    outcomes = []
    for loss in (own_loss, minnn.cross_entropy):
        model, optimizer, x, y = problem("cuda")
        outcomes.append((fit(model, optimizer, x, y, loss, 3).loss, everything(model, optimizer)))
    assert outcomes[0] == outcomes[1]


def test_tensors_that_the_user_holds_keep_their_values(kernel_device):
    model, optimizer, x, y = problem(kernel_device)
    held = []

    def spying_rate(step):  # called between the epochs of one fit, as well as before them
        held.extend((t, t.to_host().numpy()) for t in model.state_dict().values())
        return 0.01

    optimizer.lr = spying_rate
    fit(model, optimizer, x, y, epochs=3)
    assert not np.array_equal(held[0][1], model[0].weight.to_host().numpy())
    for tensor, values in held:
        np.testing.assert_array_equal(tensor.to_host().numpy(), values)


class InterruptAtStep(Observer):
    """Presses Ctrl-C as a replayed step begins."""

    def __init__(self, finished):
        self.left = finished

    def wrap(self, event, name, work):
        if event == "launch" and self.left == 0:
            self.left = -1
            raise KeyboardInterrupt
        self.left -= event == "launch" and name.startswith("advance")
        return work


def test_an_interrupted_replay_leaves_what_the_same_eager_steps_leave(kernel_device):
    model, optimizer, x, y = problem(kernel_device)
    with pytest.raises(KeyboardInterrupt), InterruptAtStep(finished=2):
        fit(model, optimizer, x, y)
    interrupted = everything(model, optimizer)

    model, optimizer, x, y = problem(kernel_device)
    for inputs, labels in list(minnn.data.batches(x, y, batch_size=BATCH, shuffle=True))[:3]:
        minnn.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert interrupted == everything(model, optimizer)


class OwnReLU(nn.ReLU):
    def forward(self, x):
        return minnn.relu(x)


class OwnAdam(optim.Adam):
    pass


@pytest.mark.parametrize("foreign", ["layer", "loss", "optimizer", "does not hold"])
def test_the_profile_says_why_a_step_was_not_replayed(kernel_device, foreign):
    model, optimizer, x, y = problem(kernel_device, OwnAdam if foreign == "optimizer" else adam)
    if foreign == "layer":
        model.layers[3] = OwnReLU()
    if foreign == "does not hold":
        optimizer.params.pop()
    with minnn.profile() as p:
        fit(model, optimizer, x, y, own_loss if foreign == "loss" else minnn.cross_entropy, 1)
    assert p.ops["cross_entropy"].calls == 6
    assert len(p.notes) == 1
    assert "eagerly" in p.notes[0]
    assert foreign in p.notes[0]


def test_copies_and_allocations_do_not_grow_with_the_steps(kernel_device):
    counts = []
    for repeats in (1, 1, 4):  # the first run uploads the kernels' constants
        model, optimizer, x, y = problem(kernel_device)
        x, y = (minnn.concatenate([part[:20]] * repeats) for part in (x, y))
        gc.collect()  # or another test's garbage could refill the pool half way
        runtime_for(kernel_device).pool.give_back()
        with minnn.profile() as p:
            fit(model, optimizer, x, y)
        counts.append((len(p.copies), p.allocations))
    assert counts[2][0] == counts[1][0]
    assert counts[2][1] <= counts[1][1] + 4  # the order and the tables are of other sizes


def test_the_record_gives_its_memory_back_without_the_cycle_collector(kernel_device):
    model, optimizer, x, y = problem(kernel_device)
    fit(model, optimizer, x, y)
    gc.collect()
    pool = runtime_for(kernel_device).pool
    before = pool.bytes_in_use
    gc.disable()
    try:
        fit(model, optimizer, x, y)
        assert pool.bytes_in_use == before
    finally:
        gc.enable()
