import os
import re
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

import minnn
from minnn.cli import main, train


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(train, "write_report", lambda *arguments: None)
        assert main(["train", "--limit", "10000", "--epochs", "2", "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    """A 0 and a 7, dark on light and off centre, and a blank page."""
    monkeypatch.chdir(tmp_path)
    zero, seven, blank = (Image.new("L", (300, 240), 230) for _ in range(3))
    ImageDraw.Draw(zero).ellipse((30, 20, 110, 140), outline=20, width=12)
    ImageDraw.Draw(seven).line([(170, 80), (260, 80), (200, 210)], fill=20, width=14)
    for picture, name in ((zero, "zero.png"), (seven, "seven.jpg"), (blank, "blank.png")):
        picture.save(name)


def test_each_picture_gets_a_line_and_can_be_shown(cli, run, pictures):
    status, (zero, seven), _ = cli("predict", run, "zero.png", "seven.jpg", "--show")
    assert status == 0
    assert re.fullmatch(r"zero\.png: 0 \(\d+\.\d%\)", zero)
    assert re.fullmatch(r"seven\.jpg: 7 \(\d+\.\d%\)", seven)
    with Image.open(run / "seen.png") as seen:
        assert np.mean(np.asarray(seen.convert("L")) < 30) > 0.1  # the digits' black grounds


def test_a_bad_picture_fails_the_command_but_not_the_other_pictures(cli, refusal, run, pictures):
    status, (zero,), errors = cli("predict", run, "blank.png", "none.png", "zero.png")
    assert (status, zero[:11]) == (1, "zero.png: 0")
    assert re.search("blank.png.*none.png.*2 of the 3", " ".join(errors))
    assert "blank" in refusal("predict", run / "model.safetensors", "blank.png")


def test_a_model_that_cannot_read_digits_gets_one_line(
    cli, refusal, make_set, pictures, tmp_path, monkeypatch
):
    assert "minnn train --out" in refusal("predict", tmp_path, "zero.png")
    assert "not a safetensors file" in refusal("predict", "seven.jpg", "zero.png")
    minnn.save("model.safetensors", minnn.nn.Linear(784, 10))
    assert "not written by" in refusal("predict", tmp_path, "zero.png")
    monkeypatch.setattr(train, "write_report", lambda *arguments: None)
    cli("train", "--data", make_set(), "--out", "stripes")
    assert "28x28" in refusal("predict", "stripes", "zero.png")


@pytest.mark.parametrize("source", ["fashion", "folder"])
def test_a_model_of_ten_other_things_does_not_answer_with_a_digit(
    cli, refusal, make_set, pictures, monkeypatch, source
):
    folder = make_set("folder", shape=(28, 28), classes=10)
    monkeypatch.setattr(minnn.data, "fashion_mnist", lambda: minnn.data.load_idx(folder))
    monkeypatch.setattr(train, "write_report", lambda *arguments: None)
    assert cli("train", "--data", source, "--out", "run").status == 0
    assert "cannot read the ten digits" in refusal("predict", "run", "zero.png")


def test_a_model_of_digits_from_a_folder_answers(cli, pictures, monkeypatch):
    monkeypatch.setattr(minnn.data, "load_idx", lambda folder: minnn.data.mnist())
    monkeypatch.setattr(train, "write_report", lambda *arguments: None)
    assert cli("train", "--data", "copy", "--limit", 5000, "--out", "run").status == 0
    assert cli("predict", "run", "zero.png").out[0].startswith("zero.png: 0")


def test_wildcards_that_the_shell_left_are_expanded(cli, refusal, run, pictures):
    os.mkdir("my [scans]")
    for name in ("b.png", "a.png"):
        shutil.copy("zero.png", f"my [scans]/{name}")
    status, lines, _ = cli("predict", run, "my [scans]/*.png", "seve?.jpg")
    assert status == 0
    assert [os.path.basename(line)[:8] for line in lines] == ["a.png: 0", "b.png: 0", "seven.jp"]
    assert "*.gif" in refusal("predict", run, "*.gif")
