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
    assert not re.search(r"gpu us|wins|^sim ", out, re.MULTILINE)
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_timed_devices_get_compile_copy_and_compute_apart(kernel_device):
    x, y = minnn.normal((8, 5)), minnn.Tensor([0, 1] * 4)
    state = randomness.get_state()
    options = {"batch_size": 4, "sizes": (4, 16), "timed": True}
    result = compare(lambda: nn.Linear(5, 2), x, y, kernel_device, **options)
    assert randomness.get_state() == state
    assert result.largest_difference < 1e-5
    assert list(result.other.seconds) == ["compile", "copy", "compute"]
    assert all(size.gpu > 0 and size.gpu_with_copies > 0 for size in result.sweep)
    assert "Counting the copies, the GPU" in command._sweep(result)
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
