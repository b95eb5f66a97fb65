import json
import os
import pickle
import subprocess
import sys
import zipfile
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import minnn
from minnn import nn, optim, randomness

VERSION_1 = Path(__file__).parent / "files" / "version1.safetensors"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def network(nn=nn):
    return nn.Sequential(
        nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.Dropout(0.2), nn.Linear(27, 40), nn.Tanh(), nn.Linear(40, 4),
    )  # fmt: skip


def twins():
    """Two layers of one shape, so that no shape can give a mix-up away."""
    return nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))


IMAGES = np.random.default_rng(0).normal(size=(50, 1, 8, 8)).astype("float32")
LABELS = np.arange(50) % 4


def train(model, optimizer, epochs):
    options = {"loss": minnn.cross_entropy, "batch_size": 16, "progress": False}
    minnn.fit(model, IMAGES, LABELS, optimizer=optimizer, epochs=epochs, **options)


def step(model, optimizer):
    optimizer.zero_grad()
    model(minnn.ones((2, 3), device=optimizer.params[0].device)).sum().backward()
    optimizer.step()


def values(owner):
    return {name: t.to_host().numpy().tolist() for name, t in owner.state_dict().items()}


def everything(model, optimizer):
    settings = {name: value for name, value in vars(optimizer).items() if name[0] != "_"}
    return values(model), values(optimizer), repr(settings), randomness.get_state()


def rewrite(path, change):
    """Let ``change(arrays, record)`` edit a checkpoint."""
    with safe_open(path, "np") as file:
        record = json.loads(file.metadata()["minnn"])
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    change(arrays, record)
    save_file(arrays, path, {"minnn": json.dumps(record)})


# Models


def test_batch_norm_gives_the_same_outputs_after_loading(path):
    model, fresh = network(), network()
    train(model, optim.SGD(model.parameters(), 0.1), 1)
    minnn.save(path, model)
    assert minnn.load(path, fresh) == {}
    assert values(fresh) == values(model)
    assert np.array_equal(minnn.predict(fresh, IMAGES), minnn.predict(model, IMAGES))


@pytest.mark.parametrize("dtype", minnn.dtypes.NAMES)
def test_every_type_and_memory_order_keeps_its_values(path, dtype):
    block = minnn.Tensor(np.arange(24).reshape(2, 3, 4) % 5, dtype)
    model, fresh = nn.Layer(), nn.Layer()
    model.kept = [minnn.transpose(block, (2, 0, 1)), block[:, ::-1, ::2], block[1, 1, 1], block[:0]]
    fresh.kept = [minnn.zeros(tensor.shape, dtype=dtype) for tensor in model.kept]
    minnn.save(path, model)
    minnn.load(path, fresh)
    assert values(fresh) == values(model)
    assert {array.dtype.name for array in load_file(path).values()} == {dtype}


def test_a_file_goes_from_any_device_to_any_other(path, device):
    there, here = twins().to_device(device), twins()
    far, near = (optim.SGD(model.parameters(), 0.1, 0.9) for model in (there, here))
    step(here, near)
    minnn.save(path, here, near)
    minnn.load(path, there, far)
    assert values(there) == values(here)
    step(there, far)
    minnn.save(path, there, far)
    assert {parameter.device for parameter in there.parameters()} == {device}
    step(here, near)
    expected = here[0].weight.numpy()
    step(here, near)
    minnn.load(path, here, near)
    assert (values(here), values(near)) == (values(there), values(far))
    np.testing.assert_allclose(here[0].weight.numpy(), expected, atol=1e-6)


def test_pytorch_loads_our_file_and_we_load_its(path, torch):
    from safetensors import torch as files

    ours, theirs = network(), network(torch.nn).eval()
    train(ours, optim.SGD(ours.parameters(), 0.1), 1)
    minnn.save(path, ours, info={"note": "not a tensor"})
    theirs.load_state_dict(files.load_file(path), strict=True)
    expected = theirs(torch.from_numpy(IMAGES)).detach().numpy()
    np.testing.assert_allclose(minnn.predict(ours, IMAGES).numpy(), expected, atol=1e-5)

    files.save_file(theirs.state_dict(), other := path.with_name("theirs"), {"format": "pt"})
    fresh = network()
    assert minnn.load(other, fresh) == {}
    assert values(fresh) == values(ours)

    files.save_file(theirs.bfloat16().state_dict(), other)
    with pytest.raises(ValueError, match=r"BF16.*model.float\(\)"):
        minnn.load(other, fresh)
    torch.save(theirs.state_dict(), other)
    with pytest.raises(ValueError, match="torch.save.*save_file"):
        minnn.load(other, fresh)


def test_info_comes_back_as_plain_values(path):
    info = {"név": "é\n", "loss": minnn.Tensor(0.5), "shape": (1, np.int64(2)), "x": {"y": None}}
    minnn.save(path, twins(), info=info)
    expected = {"név": "é\n", "loss": 0.5, "shape": [1, 2], "x": {"y": None}}
    assert minnn.load(path, twins()) == minnn.checkpoint.read_info(path) == expected


@pytest.mark.parametrize("info", ["text", {"classes": {0: "cat"}}, {"when": object()}])
def test_info_that_would_not_come_back_is_refused(path, info):
    with pytest.raises(TypeError, match="info"):
        minnn.save(path, twins(), info=info)
    assert not path.exists()


def test_pytorchs_order_of_arguments_gets_the_right_call(path):
    with pytest.raises(TypeError, match=r"minnn.save\('model.safetensors', model\)"):
        minnn.save(twins(), path)


def test_pytorchs_way_to_save_a_state_dict_writes_the_same_file(path, tmp_path):
    model = twins()
    minnn.save(model.state_dict(), path)
    minnn.save(tmp_path / "own", model)
    assert path.read_bytes() == (tmp_path / "own").read_bytes()


def test_the_version_1_file_still_loads():
    model = nn.Sequential(nn.Linear(2, 2))
    optimizer = optim.SGD(model.parameters(), lr=1.0)
    assert minnn.load(VERSION_1, model, optimizer) == {"epoch": 1}
    # It was saved after one step of 0.5 from [[1, 2], [3, 4]] and [0, 0], with the input [1, 2].
    assert values(model) == {"0.weight": [[0.5, 1], [2.5, 3]], "0.bias": [-0.5, -0.5]}
    assert values(optimizer)["0.velocity"] == [[1, 2], [1, 2]]
    assert (optimizer.steps, optimizer.lr, optimizer.momentum) == (1, 0.5, 0.25)
    assert randomness.get_state()["generator"] == np.random.default_rng(7).bit_generator.state


# Going on with training


class Momentum(optim.Optimizer):
    """As a student would write it. Its zeros also change the weights' order in memory."""

    def __init__(self, params):
        super().__init__(params, 0.1)
        self.velocity, self.sizes, self.fade = {}, [np.zeros(2)], np.float32(0.9)

    def step(self):
        with minnn.no_grad():
            for p in self.params:
                self.velocity[p] = self.velocity.get(p, minnn.zeros(p.shape)) * self.fade + p.grad
                p -= self.velocity[p] * float(self.lr / (1 + self.sizes[0].sum()))
        self.sizes[0] += 0.01
        self.fade *= np.float32(0.99)


class Windowed(optim.SGD):
    """Keeps state in something that a checkpoint cannot hold."""

    def __init__(self, params):
        super().__init__(params, 0.1, momentum=0.9)
        self.recent = deque([1.0], maxlen=3)

    def step(self):
        self.lr = 0.1 / sum(self.recent)
        self.recent.append(1.0 + self.steps / 10)
        super().step()


class SavedWindowed(Windowed):
    def state_dict(self):
        return {**super().state_dict(), "recent": list(self.recent)}

    def load_state_dict(self, state):
        super().load_state_dict({name: v for name, v in state.items() if name != "recent"})
        self.recent = deque(state["recent"], maxlen=3)


OPTIMIZERS = {
    "schedule": lambda params: optim.SGD(params, optim.cosine_decay(0.1, 16), 0.9, 1e-3, True),
    "adam": optim.Adam,
    "own step": Momentum,
    "own state_dict": SavedWindowed,
}


def in_a_new_process(code, *arguments, **options):
    start = f"import runpy, sys; globals().update(runpy.run_path({__file__!r}))\n"
    return subprocess.Popen([sys.executable, "-c", start + code, *arguments], **options)


def test_two_epochs_and_two_more_in_a_new_process_equal_four(tmp_path):
    expected = {}
    for name, make in OPTIMIZERS.items():
        optimizer = make((model := network()).parameters())
        train(model, optimizer, 2)
        minnn.save(tmp_path / name, model, optimizer)
        train(model, optimizer, 2)
        expected[name] = values(model)
    code = """
for name, make in OPTIMIZERS.items():
    optimizer = make((model := network()).parameters())
    minnn.load(Path(sys.argv[1], name), model, optimizer)
    train(model, optimizer, 2)
    minnn.save(Path(sys.argv[1], name), model)
"""
    assert in_a_new_process(code, tmp_path).wait() == 0
    for name in OPTIMIZERS:
        minnn.load(tmp_path / name, model)
        assert values(model) == expected[name], name


def test_settings_changed_during_a_run_are_resumed(path):
    model, fresh = network(), network()
    optimizer, resumed = (OPTIMIZERS["schedule"](each.parameters()) for each in (model, fresh))
    train(model, optimizer, 1)
    optimizer.lr, optimizer.momentum = 0.1 / 3, 0.5
    minnn.save(path, model, optimizer)
    train(model, optimizer, 1)
    minnn.load(path, fresh, resumed)
    train(fresh, resumed, 1)
    assert (resumed.lr, resumed.momentum, resumed.steps) == (0.1 / 3, 0.5, 8)
    assert values(fresh) == values(model)


def test_the_model_alone_loads_from_a_full_checkpoint_and_leaves_randomness_alone(path):
    model = twins()
    minnn.save(path, model, optim.Adam(model.parameters()))
    fresh = twins()
    before = randomness.get_state()
    minnn.load(path, fresh)
    assert (values(fresh), randomness.get_state()) == (values(model), before)


def test_state_that_would_be_lost_is_refused(path):
    model = twins()
    with pytest.raises(TypeError, match=r"Windowed.recent.*deque.*state_dict\(\)"):
        minnn.save(path, model, Windowed(model.parameters()))
    with pytest.raises(ValueError, match="not in this model"):
        minnn.save(path, model, optim.SGD([*model.parameters(), nn.Parameter(1.0)], 0.1))
    assert not path.exists()


# Files that do not fit

SCHEDULE = optim.linear_decay(0.1, 10)


@pytest.fixture
def saved(path):
    model = twins()
    optimizer = optim.SGD(model.parameters(), SCHEDULE, momentum=0.9)
    step(model, optimizer)
    minnn.save(path, model, optimizer)
    return path


def refused(path, cause, model=None, make=lambda params: optim.SGD(params, SCHEDULE, 0.5)):
    model = model or twins()
    optimizer = make(model.parameters())
    before = everything(model, optimizer)
    with pytest.raises((ValueError, OSError), match=cause) as caught:
        minnn.load(path, model, optimizer)
    assert str(path) in str(caught.value)
    assert everything(model, optimizer) == before


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (optim.Adam, "state of SGD, not of Adam"),
        (lambda params: optim.SGD(params[::-1], SCHEDULE), "same order"),
        (lambda params: optim.SGD(params[2:] + params[:2], SCHEDULE), "same order"),
        (lambda params: optim.SGD(params[:2], SCHEDULE), "same parameters"),
        (lambda params: optim.SGD(twins().parameters(), SCHEDULE), "not in this model"),
        (lambda params: optim.SGD(params, 0.09), "schedule that gives lr 0.09 at step 1"),
        (lambda params: optim.SGD(params, optim.linear_decay(0.1, 20)), "same schedule"),
    ],
)
def test_another_optimizer_is_refused_and_nothing_changes(saved, make, cause):
    refused(saved, cause, make=make)


def test_another_model_is_refused_and_nothing_changes(saved):
    refused(saved, r"1.weight has shape \(4, 3\)", nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 4)))
    refused(saved, r"another architecture.*1.bias", nn.Sequential(nn.Linear(3, 3)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda arrays, record: record.update(version=3), "version 3, from a newer minnn"),
        (lambda arrays, record: record.pop("optimizer"), "without an optimizer"),
        (lambda arrays, record: record.pop("info"), "damaged"),
        (lambda arrays, record: record["random"].update(generator=3), "damaged"),
        (lambda arrays, record: record["optimizer"]["state"].pop("3.velocity"), "3.velocity"),
        (lambda arrays, record: arrays.pop("optimizer/state/3.velocity"), "3.velocity"),
    ],
)
def test_a_fault_anywhere_in_the_file_changes_nothing(saved, change, cause):
    rewrite(saved, change)
    refused(saved, cause)


def test_a_file_cut_anywhere_is_refused(saved):
    whole = saved.read_bytes()
    for length in (0, 4, 8, 9, 100, len(whole) - 1):
        saved.write_bytes(whole[:length])
        refused(saved, "cut short" if length else "empty")


def test_missing_and_foreign_files_are_named_as_such(path):
    refused(path, "no such file")
    refused(path.parent, "not a file")
    path.write_text("<!DOCTYPE html><title>404</title>")
    refused(path, "not a safetensors file")
    path.write_bytes(pickle.dumps({"0.weight": np.ones(3)}))
    refused(path, "pickle")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.pkl", "")
    refused(path, "zip")


# Saves that go wrong


def test_a_failed_save_leaves_the_old_file_and_no_litter(saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="model.safetensors: No space left"):
        minnn.save(saved, twins())
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_process_killed_half_way_through_writing_leaves_the_old_file(saved):
    code = """
import io
class Stalling(io.FileIO):
    def write(self, content):
        super().write(content[: len(content) // 2])
        print("half", flush=True)
        sys.stdin.read()
Path.open = lambda path, mode: Stalling(path, mode)
minnn.save(sys.argv[1], network())
"""
    before = saved.read_bytes()
    with in_a_new_process(code, saved, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        said = process.stdout.readline()
        process.kill()
        process.wait()
    assert said.strip() == b"half"
    assert saved.read_bytes() == before
    minnn.save(saved, model := network())  # what the killed save left is not in the way
    minnn.load(saved, fresh := network())
    assert values(fresh) == values(model)


def test_folders_are_made_but_never_replaced(tmp_path):
    minnn.save(tmp_path / "new" / "model", twins(), info={"n": 1})
    with pytest.raises(OSError, match="not a file"):
        minnn.save(tmp_path / "new", twins())
    assert minnn.load(tmp_path / "new" / "model", twins()) == {"n": 1}
