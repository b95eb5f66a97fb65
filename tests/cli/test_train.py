import dataclasses
import re
import subprocess
import sys
from argparse import Namespace

import pytest

import minnn
from minnn.cli import train
from minnn.cli.models import MODELS, Sizes


def accuracy(lines):
    return float(re.fullmatch(r"test accuracy (\d+\.\d)%", lines[-1])[1])


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_default_run_reaches_98_percent_and_imports_nothing_heavy(seed, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "minnn", "train", "--seed", str(seed)]
    done = subprocess.run(command, capture_output=True, cwd=tmp_path, check=True)
    assert accuracy(done.stdout.decode().splitlines()) >= 98.0
    imported = set(re.findall(rb"\| +(\w+)", done.stderr))
    assert b"numpy" in imported
    assert not imported & {b"numba", b"matplotlib", b"pandas", b"PIL"}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", MODELS)
def test_the_simulators_part_of_mnist_passes_90_percent(cli, name, monkeypatch):
    """Its sizes, but on the CPU, for speed: a seed is the same experiment on every device."""
    choose = train._choose
    monkeypatch.setattr(
        train, "_choose", lambda args, x: choose(Namespace(**vars(args) | {"device": "sim"}), x)
    )
    notice, _, result = cli("train", "--model", name).out
    assert "part of the data" in notice
    assert accuracy([result]) > 90


def test_a_run_on_the_simulator_equals_one_on_the_cpu(cli, make_set, monkeypatch):
    small = dataclasses.replace(MODELS["linear"], sim=Sizes(1, 8, 0.01, limit=40))
    monkeypatch.setitem(MODELS, "linear", small)
    monkeypatch.setattr(train, "SIM_TEST_SAMPLE", 41)
    command = "train", "--model", "linear", "--data", make_set(rows=41)
    notice, sizes, _ = cli(*command, "--device", "sim").out
    assert "part of the data, 40 of 41" in notice
    assert "on sim: 40 training and 41 test images, --epochs 1 --batch-size 8 --lr 0.01" in sizes
    command += "--limit", 40, "--epochs", 1, "--batch-size", 8
    sim, cpu = (cli(*command, "--device", device).out for device in ("sim", "cpu"))
    assert [line.replace("sim", "cpu") for line in sim] == cpu


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("shape", "classes"), [((9, 12), 3), ((41, 30), 13)])
def test_any_size_of_image_and_number_of_classes_trains(cli, make_set, name, shape, classes):
    folder = make_set(shape=shape, classes=classes)
    result = cli("train", "--model", name, "--data", folder, "--batch-size", 16, "--epochs", 6)
    assert accuracy(result.out) > 90


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ("--limit 1000", "--batch-size 32 --lr 0.096"),
        ("--limit 5000", "--batch-size 50 --lr 0.15"),
        ("--limit 1000 --batch-size 100", "--batch-size 100 --lr 0.3"),
    ],
)
def test_a_small_set_is_cut_into_small_batches(cli, options, sizes):
    lines = cli("train", *options.split()).out
    assert lines[0].endswith(sizes)
    assert accuracy(lines) > 78


def test_the_rate_climbs_to_its_peak_and_falls_to_zero():
    rate = MODELS["linear"].optimizer(minnn.nn.Linear(1, 1), lr=8, steps=10).lr
    assert [rate(step) for step in range(12)] == pytest.approx([4, 8, 8, 7, 6, 5, 4, 3, 2, 1, 0, 0])


def test_fashion_is_asked_for_by_name(cli, make_set, monkeypatch):
    monkeypatch.setattr(minnn.data, "fashion_mnist", lambda: minnn.data.load_idx(make_set()))
    assert "300 training" in cli("train", "--data", "fashion").out[0]


def test_a_limit_keeps_every_class_of_a_sorted_set(cli, make_set, tmp_path):
    folder = make_set(in_order=True)
    result = cli("train", "--data", folder, "--limit", 60, "--epochs", 20, "--out", tmp_path / "a")
    assert "60 training and 60 test images" in result.out[0]
    minnn.load(tmp_path / "a" / "model.safetensors", model := MODELS["mlp"].build((1, 9, 12), 3))
    assert minnn.evaluate(model, *minnn.data.load_idx(folder)[1]).accuracy > 0.9


@pytest.mark.parametrize(
    "options",
    [
        "--epochs 0", "--epochs 1.5", "--batch-size -1", "--limit 0", "--seed -1", "--lr 0",
        "--lr nan", "--lr fast", "--model vgg", "--device gpu", "--speed 3", "--resume",
        "--data=",
    ],
)  # fmt: skip
def test_a_bad_option_gets_one_line_that_names_it(refusal, options):
    assert re.match("[-a-z]+", options)[0] in refusal("train", *options.split())


def test_data_that_cannot_be_trained_on_gets_one_line(refusal, make_set, tmp_path):
    assert "does not exist" in refusal("train", "--data", tmp_path / "no\nsuch")
    assert "same label" in refusal("train", "--data", make_set("one", classes=1))
    assert "too small" in refusal("train", "--model", "lenet", "--data", make_set("dots", (3, 3)))


@pytest.mark.parametrize(("name", "lr"), [("mlp", "1e30"), ("mlp", "50"), ("lenet", "5")])
def test_a_diverged_run_gets_one_line(refusal, make_set, name, lr):
    line = refusal("train", "--data", make_set(), "--model", name, "--lr", lr, "--batch-size", 16)
    assert re.search("diverged.*lower --lr", line)


def test_a_run_that_learnt_and_then_collapsed_says_how_its_loss_rose():
    trainer = Namespace(history=minnn.History(loss=[0.4, 0.69]))
    with pytest.raises(FloatingPointError, match="rose from 0.4 to 0.69"):
        train._accuracy(trainer, Namespace(lr=1), minnn.zeros(2, 2), minnn.arange(2))


def test_a_run_that_learns_nothing_says_so(cli, make_set):
    status, out, _ = cli("train", "--data", make_set(), "--model", "linear", "--lr", "1e-9")
    assert status == 0
    assert "guessing" in out[-2]
