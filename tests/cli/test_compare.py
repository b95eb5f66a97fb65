import re

import pytest

import minnn
from minnn import nn, randomness
from minnn.cli import compare as command
from minnn.cli import main
from minnn.debug.comparison import Comparison, Size, compare


def test_the_simulator_gives_values_and_counts_but_no_gpu_time(tmp_path, capsys):
    picture = tmp_path / "compare.png"
    options = ["--device", "sim", "--model", "linear", "--steps", "3", "--out", str(picture)]
    assert main(["compare", *options]) == 0
    out = capsys.readouterr().out
    assert float(re.search(r"largest difference: (\S+)", out)[1]) < 1e-5
    assert re.search(r"on sim: \d+ launches", out)
    assert "global reads" in out
    assert not re.search(r"sim us|wins|^sim ", out, re.MULTILINE)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_without_a_gpu_cpu_meets_jit_and_the_reasons_are_shown(monkeypatch, capsys):
    monkeypatch.setattr(minnn, "devices", lambda: ["cpu", "jit", "sim"])
    monkeypatch.setitem(command.SIZES, "jit", (16, 32))
    assert main(["compare", "--steps", "5"]) == 0
    out = capsys.readouterr().out
    assert "on cpu and jit" in out
    assert float(re.search(r"largest difference: (\S+)", out)[1]) < 1e-5
    for row in ("jit: Python launches each kernel", "jit: a recorded step is replayed", "linear"):
        assert re.search(rf"^{row} +[\d,.]+ +[\d,.]+$", out, re.MULTILINE), row
    assert not re.search("gpu", out, re.IGNORECASE)


def test_timed_devices_get_compile_copy_and_compute_apart(compiled_device):
    x, y = minnn.normal((8, 5)), minnn.Tensor([0, 1] * 4)
    state = randomness.get_state()
    options = {"batch_size": 4, "sizes": (4, 16), "timed": True}
    result = compare(lambda: nn.Linear(5, 2), x, y, compiled_device, **options)
    assert randomness.get_state() == state
    assert result.largest_difference < 1e-5
    assert list(result.other.seconds) == ["compile", "copy", "compute"]
    assert all(size.other > 0 and size.with_copies > 0 for size in result.sweep)
    assert f"Counting the copies, {compiled_device}" in command._sweep(result)
    assert minnn.plot.comparison(result).axes[2].get_ylabel() == "microseconds"


@pytest.mark.parametrize(
    ("gpu", "expected"), [((9, 1, 9, 1, 1), 4), ((1, 1, 1, 1, 1), 1), ((1, 1, 1, 1, 9), None)]
)
def test_the_crossover_is_where_the_gpu_wins_for_good(gpu, expected):
    sweep = [Size(n, 5.0, seconds, 6.0, None) for n, seconds in enumerate(gpu, 1)]
    result = Comparison("cuda", None, None, sweep)
    assert result.crossover(with_copies=False) == expected
    assert result.crossover(with_copies=True) is None


@pytest.mark.parametrize("name", ["figure", "missing/figure.png"])
def test_a_figure_that_cannot_be_saved_is_refused_before_training(name, tmp_path, capsys):
    assert main(["compare", "--out", str(tmp_path / name)]) == 1
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
