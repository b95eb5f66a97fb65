"""The paths that minnn takes, and the writing of a checkpoint's file."""

import os
import time

import pytest

import minnn
from minnn import data, nn
from minnn.checkpoint import read_info

READERS = [read_info, data.load_idx, data.load_digit, lambda path: minnn.load(path, nn.ReLU())]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    return tmp_path / "home"


def save(path, **info):
    minnn.save(path, nn.Linear(1, 1), info=info)


def test_a_tilde_is_the_home_folder(home):
    save("~/model", n=1)
    assert (os.listdir(), os.listdir(home)) == (["home"], ["model"])
    assert minnn.load("~/model", nn.Linear(1, 1)) == read_info("~/model") == {"n": 1}


@pytest.mark.skipif(os.name == "nt", reason="there, ~name is always a user's folder")
def test_a_name_that_only_starts_with_a_tilde_is_kept():
    save("~draft.safetensors")
    assert os.listdir() == ["~draft.safetensors"]


@pytest.mark.parametrize("call", [*READERS, save, data.fashion_mnist])
def test_an_empty_path_is_not_the_current_folder(call):
    with pytest.raises(ValueError, match="path is empty"):
        call("")


def test_a_read_only_file_is_kept():
    save("model", n=1)
    os.chmod("model", 0o444)
    with pytest.raises(PermissionError, match="model is read-only"):
        save("model", n=2)
    assert (read_info("model"), os.listdir()) == ({"n": 1}, ["model"])


def test_an_info_past_the_limit_is_refused_with_the_limit():
    save("model", n=1)
    with pytest.raises(ValueError, match="info.*limit of 100 MB"):
        save("model", text="x" * 100_000_000)
    assert read_info("model") == {"n": 1}


@pytest.mark.parametrize("refusals", [3, 1000])
def test_a_file_that_another_program_holds_is_tried_again_for_a_while(monkeypatch, refusals):
    save("model", n=1)
    replace, waits = os.replace, []

    def held(draft, target):
        if len(waits) < refusals:
            raise PermissionError(13, "Access is denied")
        replace(draft, target)

    monkeypatch.setattr(os, "replace", held)
    monkeypatch.setattr(time, "sleep", waits.append)
    if refusals == 3:
        save("model", n=2)
    else:
        with pytest.raises(PermissionError, match="model: Access is denied"):
            save("model", n=2)
    assert sum(waits) < 3
    assert (read_info("model"), os.listdir()) == ({"n": 2 if refusals == 3 else 1}, ["model"])
