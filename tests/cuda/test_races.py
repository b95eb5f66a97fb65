"""Races in global memory, endless kernels, and Python threads that share the simulator."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minnn
from minnn import DeviceError, Tensor
from minnn.backends.cuda.language import cuda

READ, WRITE, ATOMIC, NOTHING = range(4)
LINES = {READ: "seen[i] = cell[0]", WRITE: "cell[0] = 20", ATOMIC: "cuda.atomic.add(cell, 0, 1)"}


@cuda.jit
def meet(cell, seen, script):
    """In round r, thread i does script[r, i] to the one cell. A barrier ends each round."""
    i = cuda.grid(1)
    for turn in range(len(script)):
        if script[turn, i] == READ:
            seen[i] = cell[0]
        if script[turn, i] == WRITE:
            cell[0] = 20
        if script[turn, i] == ATOMIC:
            cuda.atomic.add(cell, 0, 1)
        cuda.syncthreads()


def play(steps):
    """``steps`` are (round, thread, action), for two blocks of two threads."""
    script = np.full((3, 4), NOTHING)
    for turn, thread, action in steps:
        script[turn, thread] = action
    tensors = (Tensor(each, device="sim") for each in ([10], [0] * 4, script))
    minnn.launch(meet, *tensors, grid=2, block=2)


def is_race(one, other):
    """The definition."""
    (turn, thread, action), (other_turn, other_thread, other_action) = one, other
    ordered = thread == other_thread or (thread // 2 == other_thread // 2 and turn != other_turn)
    return not ordered and (action != other_action or action == WRITE)


def test_random_programs_raise_exactly_when_they_hold_a_race():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(600):
        slots = rng.choice(12, rng.integers(2, 5), replace=False)
        steps = [(slot // 4, slot % 4, rng.integers(3)) for slot in slots]
        outcomes.append(any(is_race(one, other) for one in steps for other in steps))
        if outcomes[-1]:
            with pytest.raises(DeviceError, match="a race in global memory"):
                play(steps)
        else:
            play(steps)
    assert 100 < sum(outcomes) < 500


@pytest.mark.parametrize(
    ("first", "second"), [(READ, WRITE), (WRITE, WRITE), (WRITE, ATOMIC), (ATOMIC, READ)]
)
def test_the_error_names_both_threads_and_both_lines(first, second):
    with pytest.raises(DeviceError, match="No barrier holds between blocks") as race:
        play([(2, 1, first), (0, 2, second)])
    heading, place = str(race.value).split("\n")
    assert heading.startswith("kernel meet, block (1, 0, 0), thread (0, 0, 0): a race")
    assert "block (0, 0, 0), thread (1, 0, 0) uses the same element" in heading
    with open(__file__, encoding="utf-8") as source:
        numbers = {line.strip(): number for number, line in enumerate(source, 1)}
    for action, text in [(first, heading), (second, place)]:
        assert f"{__file__}:{numbers[LINES[action]]}: {LINES[action]}" in text


HISTOGRAM, ZEROED_BY_BLOCK_0, BARRIER_ACROSS_BLOCKS, SPINNING, RIGHT_HISTOGRAM = range(5)


@cuda.jit
def classics(out, x, case):
    i = cuda.grid(1)
    if case == HISTOGRAM:
        out[x[i]] += 1
    elif case == ZEROED_BY_BLOCK_0:
        if i == 0:
            out[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(out, 0, x[i])
    elif case == BARRIER_ACROSS_BLOCKS:
        out[i] = x[i]
        cuda.syncthreads()
        if i == 0:
            out[0] += out[len(out) - 1]
    elif case == SPINNING:
        if cuda.threadIdx.x == 0:
            cuda.atomic.add(out, 0, 1)
            while cuda.atomic.add(out, 0, 0) < cuda.gridDim.x:
                pass
    else:
        cuda.atomic.add(out, x[i], 1)


@pytest.mark.parametrize("case", [HISTOGRAM, ZEROED_BY_BLOCK_0, BARRIER_ACROSS_BLOCKS, SPINNING])
def test_the_classic_mistakes_raise_and_change_nothing(case):
    out, x = minnn.zeros(8, dtype="int64", device="sim"), Tensor([0, 1] * 4, device="sim")
    with pytest.raises(DeviceError, match="a race"):
        minnn.launch(classics, out, x, case, grid=2, block=4)
    assert not out.to_host().numpy().any()
    if case != SPINNING:  # in a fresh output, where the early read finds nothing
        with pytest.raises(DeviceError, match="a race"):
            minnn.launch(classics, x, case, out=8, grid=2, block=4)


def test_a_histogram_with_atomics_passes(kernel_device):
    out = minnn.zeros(2, dtype="int64", device=kernel_device)
    x = Tensor([0, 1, 1, 1] * 2, device=kernel_device)
    minnn.launch(classics, out, x, RIGHT_HISTOGRAM, grid=2, block=4)
    assert out.to_host().numpy().tolist() == [2, 6]


@cuda.jit(device=True)
def put(array, i, value):
    array[i] = value


@cuda.jit
def shift(out, x):
    i = cuda.grid(1)
    put(out, i, x[(i + 1) % len(x)])


def test_a_race_is_found_through_a_device_function_and_a_second_name():
    x = minnn.arange(4, device="sim")
    minnn.launch(shift, minnn.zeros_like(x), x, grid=1, block=4)
    with pytest.raises(DeviceError, match=r"a race.*put cuda\.syncthreads"):
        minnn.launch(shift, x, x, grid=1, block=4)


def test_many_bad_labels_are_no_race():
    logits, labels = minnn.zeros((3, 2), device="sim"), Tensor([5, 6, 7], device="sim")
    with pytest.raises((IndexError, ValueError), match="label"):
        minnn.cross_entropy(logits, labels).item()


ENDLESS = """
from numba import cuda
import minnn

@cuda.jit
def count(x, limit):
    cuda.syncthreads()
    while x[0] != limit:
        x[0] += 1

x = minnn.zeros(1, dtype="int64", device="sim")
minnn.launch(count, x, 3, grid=1, block=1)
try:
    print("starting", flush=True)
    minnn.launch(count, x, -1, grid=1, block=1)
except KeyboardInterrupt:
    minnn.launch(count, x, 5, grid=1, block=1)
    print(x.item())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_an_endless_kernel_and_the_simulator_goes_on(tmp_path):
    script = tmp_path / "endless.py"
    script.write_text("import signal; signal.signal(2, signal.default_int_handler)" + ENDLESS)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as run:
        try:
            assert run.stdout.readline() == "starting\n"
            time.sleep(0.5)
            run.send_signal(signal.SIGINT)
            assert run.communicate(timeout=20)[0] == "5\n"
        finally:
            run.kill()


def test_python_threads_each_get_what_they_would_alone():
    def work(seed):
        rng = np.random.default_rng(seed)
        a, b = rng.integers(-4, 5, (2, 24, 24)).astype("float32")
        for _ in range(20):
            product = Tensor(a, device="sim") @ Tensor(b, device="sim")
            np.testing.assert_array_equal(product.to_host().numpy(), a @ b)
            if seed % 2:
                with pytest.raises(DeviceError, match="a race"):
                    play([(0, 0, WRITE), (0, 1, WRITE)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
