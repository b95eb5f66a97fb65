"""The entry point, and the two short commands: doctor and explain."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import minnn
from minnn.cli import COMMANDS, doctor


def without_a_gpu(*arguments):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
    command = [sys.executable, "-m", "minnn", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    status, out, _ = cli(command, "--help")
    assert (status, out[0].split()[:3]) == (0, ["usage:", "minnn", command])


def test_no_command_or_an_unknown_one_gets_one_line(refusal):
    assert "--help" in refusal()
    assert "train" in refusal("fit")


def test_a_missing_gpu_gets_one_line_that_offers_the_other_devices():
    done = without_a_gpu("train", "--device", "cuda")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert "cpu" in line
    assert "sim" in line


def test_the_doctor_shows_versions_and_tries_each_device(cli):
    status, out, _ = cli("doctor")
    shown = dict(line.split(maxsplit=1) for line in out if line)
    assert (status, shown["numpy"], shown["cpu"], shown["sim"]) == (0, np.__version__, "ok", "ok")
    has_gpu = "cuda" in minnn.devices()
    assert (shown["cuda"] == "ok") == has_gpu
    assert (cli("doctor", "--device", "cuda").status == 0) == has_gpu


def test_the_doctor_finds_a_wrong_result_and_a_missing_package(cli, monkeypatch):
    matmul = minnn.Tensor.__matmul__
    monkeypatch.setattr(minnn.Tensor, "__matmul__", lambda a, b: matmul(a, b).to_host() + 1)
    monkeypatch.setattr(doctor, "REQUIRED", ("absent",))
    status, out, (error,) = cli("doctor")
    assert status == 1
    assert "absent, cpu, jit, sim" in error
    assert re.search(r"absent +not installed.*pip install(.|\n)*cpu +broken.*wrong", "\n".join(out))


def test_explain_prints_what_the_function_prints(cli, refusal, capsys):
    minnn.explain("matmul")
    expected = capsys.readouterr().out.splitlines()
    assert len(expected) > 10
    assert cli("explain", "matmul") == (0, expected, [])
    assert "matmul" in refusal("explain", "matmull")
