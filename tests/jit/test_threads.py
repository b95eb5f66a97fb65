"""The team of threads: results never depend on it, and it never gets in the way."""

import os
import signal
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minnn
from minnn.backends import runtime_for
from minnn.backends.jit import team

TRAIN = """
from minnn import nn
minnn.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(864, 10)
).to_device("jit")
x = minnn.normal((640, 1, 28, 28)).to_device("jit")
y = minnn.Tensor(np.arange(640) % 10, device="jit")
optimizer = minnn.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

def train():
    minnn.fit(model, x, y, loss=minnn.cross_entropy, optimizer=optimizer, epochs=1, batch_size=64,
              progress=False)
    return np.concatenate([p.detach().to_host().numpy().ravel() for p in model.parameters()])
"""


def test_training_repeats_bit_for_bit_on_any_number_of_threads(run):
    program = TRAIN + (
        "print(hashlib.sha256(train()).hexdigest())\n"
        "print(sum('_helper' in thread.name for thread in threading.enumerate()))"
    )
    results = [run(program, NUMBA_NUM_THREADS=count)[0].split() for count in (1, 2, 7)]
    assert len({weights for weights, _ in results}) == 1
    assert [helpers for _, helpers in results] == ["0", "1", "6"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_training_and_the_device_goes_on(start):
    program = TRAIN + (
        "try:\n"
        "    train(); print('training', flush=True)\n"
        "    while True: train()\n"
        "except KeyboardInterrupt:\n"
        "    print(is_right(), np.isfinite(train()).all())"
    )
    process = start("import signal; signal.signal(2, signal.default_int_handler)" + program)
    assert process.stdout.readline() == "training\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=600)[0] == "True True\n"
    assert process.returncode == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_threads_of_its_own_even_if_another_was_at_work(run):
    program = """
assert is_right()
threading.Thread(target=lambda: all(work().size for _ in iter(int, 1)), daemon=True).start()
for seed in range(5):
    if os.fork() == 0:
        os._exit(0 if is_right(seed) and threading.active_count() == 3 else 1)
    print(os.wait()[1], is_right(seed), flush=True)
os._exit(0)
"""
    out, _ = run(program, NUMBA_NUM_THREADS=3, OPENBLAS_NUM_THREADS=1)
    assert out.splitlines() == ["0 True"] * 5


def test_numbas_threading_layer_is_never_started_so_any_will_do(run):
    program = """
import numba
print(is_right())
try:
    numba.threading_layer()
except ValueError as error:
    print(error)
"""
    out, _ = run(program, NUMBA_THREADING_LAYER="tbb")
    assert out.splitlines() == ["True", "Threading layer is not initialized."]


def test_python_threads_share_the_device():
    def products(seed):
        a, b = np.random.default_rng(seed).integers(-3, 4, (2, 300, 300)).astype("float32")
        x, y, wanted = minnn.Tensor(a, device="jit"), minnn.Tensor(b, device="jit"), a @ b + a
        return all(np.array_equal((x @ y + x).to_host(), wanted) for _ in range(50))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(products, range(3))) == [True] * 3


@pytest.mark.parametrize(("own", "done"), [(0, 0), (2, 4)])
def test_a_helper_takes_other_tasks_only_after_its_own(own, done):
    """With ``own`` at 0, the launch is half posted. A swap then would leave both caches cold."""
    real = runtime_for("jit").team
    _, _, harmless = struct.unpack("3q", real._packed)
    launch = np.array([harmless, 4, 4, team.HEADER], np.int64)
    board = np.zeros(team.UNCLAIMED + 2 * team.APART, np.int64)
    board[[team.LAUNCH, team.UNCLAIMED, team.UNCLAIMED + team.APART]] = launch.ctypes.data, 2, own
    real._help_out(struct.pack("3q", board.ctypes.data, 2, harmless), 1, 0)
    assert board[team.DONE] == done


@pytest.mark.parametrize(("n", "shared"), [(16, False), (512, True)])
def test_only_large_work_is_shared(n, shared):
    x = minnn.Tensor(np.ones((n, n)), device="jit")
    with runtime_for("jit").recording(execute=False) as launches:
        minnn.softmax(x @ x + x, axis=1).sum(axis=1)
    assert [launch.grid[0] > 1 for launch in launches] == [shared] * 4
