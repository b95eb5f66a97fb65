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
def test_replay_equals_the_eager_run_bit_for_bit(compiled_device, make_optimizer):
    outcomes, calls = [], []
    for loss in (own_loss, nn.CrossEntropyLoss()):
        model, optimizer, x, y = problem(compiled_device, make_optimizer)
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


def test_tensors_that_the_user_holds_keep_their_values(compiled_device):
    model, optimizer, x, y = problem(compiled_device)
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
        self.left -= event == "launch" and name.startswith("move_cursor")
        return work


def test_an_interrupted_replay_leaves_what_the_same_eager_steps_leave(compiled_device):
    model, optimizer, x, y = problem(compiled_device)
    with pytest.raises(KeyboardInterrupt), InterruptAtStep(finished=2):
        fit(model, optimizer, x, y)
    interrupted = everything(model, optimizer)

    model, optimizer, x, y = problem(compiled_device)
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
def test_the_profile_says_why_a_step_was_not_replayed(compiled_device, foreign):
    model, optimizer, x, y = problem(compiled_device, OwnAdam if foreign == "optimizer" else adam)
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


def test_copies_and_allocations_do_not_grow_with_the_steps(compiled_device):
    counts = []
    for repeats in (1, 1, 4):  # the first run uploads the kernels' constants
        model, optimizer, x, y = problem(compiled_device)
        x, y = (minnn.concatenate([part[:20]] * repeats) for part in (x, y))
        gc.collect()  # or another test's garbage could refill the pool half way
        runtime_for(compiled_device).pool.give_back()
        with minnn.profile() as p:
            fit(model, optimizer, x, y)
        counts.append((len(p.copies), p.allocations))
    assert counts[2][0] == counts[1][0]
    assert counts[2][1] <= counts[1][1] + 4  # the order and the tables are of other sizes


def test_the_record_gives_its_memory_back_without_the_cycle_collector(compiled_device):
    model, optimizer, x, y = problem(compiled_device)
    fit(model, optimizer, x, y)
    gc.collect()
    pool = runtime_for(compiled_device).pool
    before = pool.bytes_in_use
    gc.disable()
    try:
        fit(model, optimizer, x, y)
        assert pool.bytes_in_use == before
    finally:
        gc.enable()


class Own(nn.Layer):
    """Layers of the user's own, with a constant made at each call and a tensor that is kept."""

    def __init__(self, extra=lambda self, h: h):
        self.first, self.drop, self.last = nn.Linear(5, 7), nn.Dropout(0.3), nn.Linear(7, 3)
        self.mean, self.extra, self.calls, self.seen = minnn.zeros(7), extra, 0, []

    def forward(self, x):
        self.calls += 1
        h = minnn.tanh(self.first(x)) + minnn.arange(7.0, device=x.device) / 7
        self.mean = 0.9 * self.mean + 0.1 * h.detach().mean(axis=0)
        return self.last(self.drop(self.extra(self, h - self.mean)))


def fit_own(device, replay, *extra):
    _, _, x, y = problem(device)
    model = Own(*extra).to_device(device)
    optimizer = adam(model.parameters())
    options = {"loss": own_loss, "epochs": 3, "batch_size": BATCH, "progress": False}
    history = minnn.fit(model, x, y, optimizer=optimizer, replay=replay, **options)
    return model.calls, history.loss, everything(model, optimizer)


def test_a_promise_brings_replay_to_a_users_own_layers(compiled_device):
    never, unasked, promised = (fit_own(compiled_device, replay) for replay in (False, None, True))
    assert (never[0], unasked[0], promised[0]) == (18, 18, 3 * 2 + 2)
    assert never[1:] == unasked[1:] == promised[1:]


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (lambda self, h: h * self.calls, "two steps differed"),
        (lambda self, h: h if self.calls % 2 else -h, "two steps differed"),
        (lambda self, h: h + minnn.Tensor([self.calls], device=h.device), "two steps differed"),
        (lambda self, h: h if h.sum() > -1e9 else -h, "reads a value"),
        (lambda self, h: h + minnn.normal((7,), device=h.device), "random numbers on the host"),
        (lambda self, h: self.seen.append(h.detach()) or h, "collects tensors"),
        (lambda self, h: self.drop(h) if self.calls > 1 else h, "more dropout masks"),
    ],
)
def test_a_broken_promise_raises(compiled_device, extra, cause):
    with pytest.raises(ValueError, match=f"replay=True .*{cause}"):
        fit_own(compiled_device, True, extra)


def test_replay_false_runs_minnns_own_code_at_every_step(compiled_device):
    model, optimizer, x, y = problem(compiled_device)
    options = {"loss": minnn.cross_entropy, "epochs": 1, "batch_size": BATCH, "progress": False}
    with minnn.profile() as p:
        minnn.fit(model, x, y, optimizer=optimizer, replay=False, **options)
    assert p.ops["cross_entropy"].calls == 6
