"""Kernels on the disk: only the first run compiles, and nothing there can make a result wrong."""

import shutil
from pathlib import Path

import pytest

import minnn
from minnn.backends.jit import kernel
from minnn.backends.runtime import cache

SAYS = "compiling kernels"
SCALED = """
gain = float(os.environ["GAIN"])
scaled = minnn.elementwise(lambda x: gain * np.tanh(x) ** x, lambda x, y: gain)
x = minnn.Tensor([0.0, 50.0], "float64", device="jit")  # this kernel calls the C library
print(scaled(x).to_host().tolist())
"""


def test_only_a_first_run_or_a_change_compiles_and_it_says_so(start, run, tmp_path):
    folder = tmp_path / "kernels"

    def result_and_notices(gain, **environment):
        out, errors = run(SCALED, GAIN=gain, MINNN_CACHE=folder, **environment)
        return out, errors.count(SAYS)

    for process in [start(SCALED, GAIN=2, MINNN_CACHE=folder) for _ in range(2)]:  # both at once
        assert process.communicate()[0] == "[2.0, 2.0]\n"
    assert len(list(folder.iterdir())) == 3  # the formula, and the two that threads run
    assert result_and_notices(2) == ("[2.0, 2.0]", 0)
    assert result_and_notices(5) == ("[5.0, 5.0]", 1)
    assert result_and_notices(5, NUMBA_CPU_NAME="generic") == ("[5.0, 5.0]", 1)
    assert len(list(folder.iterdir())) == 3 + 1 + 3


def test_an_edit_of_a_function_that_a_kernel_calls_is_noticed(run, tmp_path):
    shutil.copytree(Path(minnn.__file__).parent, tmp_path / "minnn")
    maths = tmp_path / "minnn/backends/jit/maths.py"
    program = "print(minnn.exp(minnn.zeros(1, device='jit')).item())"
    assert run(program)[0] == "1.0"
    maths.write_text(maths.read_text().replace("1 / math.factorial(n)", "2 / math.factorial(n)"))
    assert run(program, PYTHONPATH=tmp_path, PYTHONSAFEPATH=1)[0] == "2.0"


@pytest.fixture
def compiles(monkeypatch):
    """Runs a kernel as a new process would, and tells whether that took any compiling."""
    minnn.zeros(1, device="jit")
    calls, real = [], kernel.Kernel.compile
    monkeypatch.setattr(kernel.Kernel, "compile", lambda *given: calls.append(1) or real(*given))

    def mark(first, end, out):
        for i in range(first, end):
            out[i] = 7

    def compiles():
        calls.clear()
        out = minnn.Tensor([0, 0], device="jit")
        kernel.Plan(kernel.Kernel(mark), 2, 1).launch(out._array)
        assert out.to_host().tolist() == [7, 7]
        return bool(calls)

    return compiles


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda x: x[: len(x) // 2], lambda x: x[:200] + bytes([x[200] ^ 1]) + x[201:]],
    ids=["emptied", "cut short", "one bit"],
)
def test_a_damaged_file_is_made_anew(compiles, damage, tmp_path, monkeypatch):
    monkeypatch.setenv("MINNN_CACHE", str(tmp_path))
    assert [compiles(), compiles()] == [True, False]
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_folder_that_cannot_be_written_only_costs_time(compiles, tmp_path, monkeypatch):
    (tmp_path / "home").write_text("a file, so that not even root can make a folder in it")
    monkeypatch.setenv("MINNN_CACHE", str(tmp_path / "home" / "kernels"))
    assert cache.folder().parent.is_file()
    assert [compiles(), compiles()] == [True, True]


def test_a_profile_keeps_compiling_apart_from_running(compiles):
    with minnn.profile() as p:
        compiles()
    assert p.compile_seconds > 0
    assert p.kernels["mark"].launches == 1
