import os
import shutil
import signal
import subprocess
import sys

import pytest
from PIL import Image
from safetensors.numpy import load_file

import minnn
from minnn.checkpoint import read_info
from minnn.cli import train
from minnn.training.loop import Trainer


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than these runs do."""
    monkeypatch.setattr(train, "write_report", lambda *arguments: None)


@pytest.fixture
def finished(cli, make_set, tmp_path, no_report):
    assert cli("train", "--data", make_set(), "--epochs", 2, "--out", tmp_path / "run").status == 0
    return tmp_path / "run"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_leaves_its_model_its_state_and_a_report(cli, make_set, tmp_path):
    out = tmp_path / "new" / "run"
    assert cli("train", "--data", make_set(), "--epochs", 2, "--out", out).status == 0
    assert set(contents(out)) == {"model.safetensors", "resume.safetensors", "report.png"}
    assert read_info(out / "model.safetensors")["architecture"] == "mlp"
    assert set(load_file(out / "model.safetensors")) == {"1.weight", "1.bias", "3.weight", "3.bias"}
    with Image.open(out / "report.png") as report:
        assert len(report.getcolors(10**6)) > 100


STOP_IN_EPOCH_3 = """
import os, signal, sys
from minnn.cli import main
from minnn.training.loop import Trainer
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out deaf to it
step = Trainer.step
def stopping(trainer, *batch):
    if trainer.optimizer.steps >= 12:  # "jit" replays the middle steps without calling this
        signal.raise_signal(int(sys.argv[1]))
    return step(trainer, *batch)
Trainer.step = stopping
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, getattr(signal, "SIGKILL", signal.SIGTERM)])
def test_a_stopped_run_resumes_to_the_same_bytes(cli, make_set, tmp_path, no_report, stop):
    command = ["train", "--model", "lenet", "--data", make_set(), "--epochs", "4"]
    command += ["--batch-size", "64", "--out"]  # five steps an epoch
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    expected = cli(*command, whole).out[-1]
    stopped = subprocess.run(
        [sys.executable, "-c", STOP_IN_EPOCH_3, str(int(stop)), *command, parts],
        capture_output=True,
    )
    assert stopped.returncode != 0
    assert b"Traceback" not in stopped.stderr
    if stop == signal.SIGINT:
        assert stopped.returncode == 130
        assert stopped.stderr.splitlines()[-1].endswith(b"with --resume")

    (parts / "model.safetensors").unlink()  # the file to resume from needs no other
    resumed = cli("train", "--out", parts, "--resume")
    assert (resumed.out[0], resumed.out[-1]) == ("resuming after epoch 2 of 4", expected)
    assert contents(parts)["model.safetensors"] == contents(whole)["model.safetensors"]
    losses = [read_info(out / "resume.safetensors")["history"]["loss"] for out in (whole, parts)]
    assert losses[0] == losses[1]


def test_resuming_a_finished_run_restores_its_model_file(cli, finished):
    before = contents(finished)
    (finished / "model.safetensors").unlink()
    assert cli("train", "--out", finished, "--resume", "--epochs", 2, "--seed", 0).status == 0
    assert contents(finished) == before


@pytest.mark.parametrize(
    "option", ["--model linear", "--epochs 3", "--batch-size 7", "--lr 1", "--seed 1", "--limit 9"]
)
def test_resuming_refuses_a_changed_option(refusal, finished, option):
    before = contents(finished)
    assert f"with {option}" in refusal("train", "--out", finished, "--resume", *option.split())
    assert contents(finished) == before


def test_data_may_move_but_not_change(cli, refusal, finished, tmp_path):
    moved = shutil.move(tmp_path / "set", tmp_path / "moved")
    assert cli("train", "--out", finished, "--resume", "--data", moved).status == 0
    with open(tmp_path / "moved" / "train-images-idx3-ubyte", "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\xf0")
    assert "not the images and labels" in refusal("train", "--out", finished, "--resume")


def test_an_earlier_run_is_never_replaced(refusal, finished):
    before = contents(finished)
    assert "earlier run" in refusal("train", "--out", finished)
    assert contents(finished) == before


def test_resuming_needs_a_file_that_train_wrote(refusal, tmp_path):
    assert "nothing to resume" in refusal("train", "--out", tmp_path, "--resume")
    minnn.save(tmp_path / "resume.safetensors", minnn.nn.Linear(1, 1))
    assert "not written by" in refusal("train", "--out", tmp_path, "--resume")


def test_a_folder_that_cannot_be_written_is_found_before_training(
    refusal, make_set, tmp_path, monkeypatch
):
    monkeypatch.setattr(Trainer, "epoch", lambda *arguments, **options: pytest.fail("it trained"))
    (tmp_path / "file").touch()
    line = refusal("train", "--data", make_set(), "--out", tmp_path / "file" / "run")
    assert "cannot write to" in line


@pytest.mark.parametrize("resume", [[], ["--resume"]])
def test_a_second_run_in_a_busy_folder_is_refused(
    cli, make_set, tmp_path, no_report, monkeypatch, resume
):
    """The second starts before the first has written a file or, to resume, after one epoch."""
    command = ["train", "--data", make_set(), "--epochs", "2", "--out", tmp_path / "run"]
    epoch, second = Trainer.epoch, []

    def with_a_rival(trainer, number, *arguments, **options):
        if number == 1 + len(resume):
            rival = [sys.executable, "-m", "minnn", *command, *resume]
            second.append(subprocess.run(rival, capture_output=True, text=True))
        return epoch(trainer, number, *arguments, **options)

    monkeypatch.setattr(Trainer, "epoch", with_a_rival)
    assert cli(*command).status == 0
    assert second[0].returncode == 1
    assert "another run is using" in second[0].stderr
    assert cli(*command, "--resume").status == 0


@pytest.mark.parametrize("command", [["train", "--out"], ["compare", "--out"], ["predict"]])
def test_an_empty_path_is_not_the_current_folder(refusal, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    assert "path is empty" in refusal(*command, "")
    assert not contents(tmp_path)


def test_a_tilde_is_the_home_folder_in_every_option(
    cli, refusal, make_set, tmp_path, no_report, monkeypatch
):
    monkeypatch.chdir(make_set())
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert cli("train", "--data=~/set", "--out=~/run").status == 0
    assert read_info(tmp_path / "run/model.safetensors")["options"]["data"] == str(tmp_path / "set")
    assert cli("train", "--out=~/run", "--resume").status == 0
    assert f"model in {tmp_path / 'run'}" in refusal("predict", "~/run", "seven.png")
    assert f"no folder {tmp_path / 'none'}" in refusal("compare", "--out=~/none/figure.png")
