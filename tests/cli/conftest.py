from collections import namedtuple

import numpy as np
import pytest

from minnn.cli import main

Result = namedtuple("Result", "status out err")


@pytest.fixture
def cli(capsys):
    """Runs a command line. Its output comes as lists of lines, without the progress bars."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        errors = [line for line in err.splitlines() if line and not line.startswith("epoch ")]
        return Result(status, out.splitlines(), errors)

    return run


@pytest.fixture
def refusal(cli):
    """Runs a command line that must fail with one line, and returns that line."""

    def run(*arguments):
        status, _, (line,) = cli(*arguments)
        assert status != 0
        return line

    return run


@pytest.fixture
def make_set(tmp_path):
    """Writes an IDX set of noisy images, in which a bright row gives the class away."""

    def make(name="set", shape=(9, 12), classes=3, rows=300, in_order=False):
        folder, random = tmp_path / name, np.random.default_rng(0)
        folder.mkdir()
        for part in ("train", "t10k"):
            labels = random.integers(classes, size=rows)
            labels = np.sort(labels) if in_order else labels
            images = random.integers(100, size=(rows, *shape))
            images[np.arange(rows), labels * shape[0] // classes] = 255
            for kind, array in (("images-idx3", images), ("labels-idx1", labels)):
                header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
                (folder / f"{part}-{kind}-ubyte").write_bytes(header + array.astype("u1").tobytes())
        return folder

    return make
