"""The simulator stops at a kernel's mistake, and says which kernel, line and thread made it.

A kernel here holds several mistakes, picked by an argument, so that it is compiled only once.
"""

import numpy as np
import pytest

import minnn
from minnn import DeviceError, Tensor
from minnn.backends.cuda.language import cuda

READ, WRITE, ATOMIC, NOTHING = range(4)


def launch(kernel, *inputs, out=4, grid=1, block=4):
    result = minnn.launch(kernel, *inputs, out=out, grid=grid, block=block, device="sim")
    return result.to_host().numpy().tolist()


def stops(kernel, *inputs, problem, at, block_number=0, thread, **sizes):
    """Check the whole message. ``at`` is the text of the line at fault."""
    with pytest.raises(DeviceError, match=problem) as stop:
        launch(kernel, *inputs, **sizes)
    heading, place = str(stop.value).split("\n")
    name = kernel.py_func.__name__
    assert heading.startswith(f"kernel {name}, block ({block_number}, 0, 0), thread {thread}:")
    with open(__file__, encoding="utf-8") as source:
        (number,) = (n for n, line in enumerate(source, 1) if line.strip() == at)
    assert place.strip() == f"{__file__}:{number}: {at}"


@cuda.jit(device=True)
def fetch(array, i):
    return array[i]


@cuda.jit
def stray(out, x, case, index):
    tile, own = cuda.shared.array(4, out.dtype), cuda.local.array((2, 4), out.dtype)
    i = cuda.threadIdx.x
    if i == 2:
        if case == 0:
            out[i] = x[0, index]
        elif case == 1:
            out[index] = 1
        elif case == 2:
            out[i] = tile[index]
        elif case == 3:
            tile[index] = 1
        elif case == 4:
            out[i] = own[1, index]
        elif case == 5:
            own[0, index] = 1
        elif case == 6:
            cuda.atomic.add(out, index, 1)
        elif case == 7:
            out[i] = fetch(tile, index)
        elif case == 8:
            x[0, index] = 1
        elif case == 9:
            cuda.atomic.add(x, (0, index), 1)
        else:
            cuda.atomic.add(tile, index, 1)
    out[i] = 0


STRAY = [
    "out[i] = x[0, index]", "out[index] = 1", "out[i] = tile[index]", "tile[index] = 1",
    "out[i] = own[1, index]", "own[0, index] = 1", "cuda.atomic.add(out, index, 1)",
    "return array[i]", "x[0, index] = 1", "cuda.atomic.add(x, (0, index), 1)",
    "cuda.atomic.add(tile, index, 1)",
]  # fmt: skip


def stray_stops(case, index, problem):
    x = minnn.ones((2, 4), device="sim")  # so (0, 4) is in the buffer, and still out of bounds
    stops(stray, x, case, index, problem=problem, at=STRAY[case], thread=(2, 0, 0))


@pytest.mark.parametrize("case", range(len(STRAY)))
def test_an_index_past_the_end_or_below_zero_stops_it(case):
    stray_stops(case, 4, r": index 4 is out of bounds for axis \d, of length 4")
    stray_stops(case, -1, "negative index -1")


@pytest.mark.parametrize("case", [2, 4, 6, 7, 10])
def test_a_read_of_unwritten_memory_stops_it(case):
    stray_stops(case, 3, "nothing wrote")


@pytest.mark.parametrize("case", [8, 9])
def test_a_write_to_an_input_stops_it(case):
    stray_stops(case, 3, "a write to an input")


@cuda.jit
def stale(out, case):
    tile, own = cuda.shared.array(4, out.dtype), cuda.local.array(1, out.dtype)
    thread, i = cuda.threadIdx.x, cuda.grid(1)
    if cuda.blockIdx.x == 0:
        tile[thread] = own[0] = out[i] = 1
    elif case == 0:
        out[i] = tile[thread]
    elif case == 1:
        out[i] = own[0]
    elif case == 2:
        out[i] += 1
    elif case == 3:
        out[i] = cuda.atomic.add(tile, thread, 1)
    else:
        out[i] = 2


@pytest.mark.parametrize(
    ("case", "line"),
    [
        (0, "out[i] = tile[thread]"),
        (1, "out[i] = own[0]"),
        (2, "out[i] += 1"),
        (3, "out[i] = cuda.atomic.add(tile, thread, 1)"),
    ],
)
def test_what_an_earlier_block_or_tensor_left_behind_counts_as_unwritten(case, line):
    assert launch(stale, 4, out=8, grid=2) == [1] * 4 + [2] * 4  # its buffer is the next one lent
    where = {"at": line, "block_number": 1, "thread": (0, 0, 0)}
    stops(stale, case, problem="nothing wrote", **where, out=8, grid=2)


def test_an_output_that_is_not_covered_is_reported():
    with pytest.raises(DeviceError, match=r"stale left 2 of its 6 .* first at \(4,\)"):
        launch(stale, 4, out=6)


@cuda.jit
def meet(out, first, second, third, apart):
    """Threads (0, 0), (1, 0) and (0, 1) each do one thing to the same shared element."""
    cell = cuda.shared.array(1, out.dtype)
    i = cuda.threadIdx.y * 2 + cuda.threadIdx.x
    out[i] = 0
    if i == 3:
        cell[0] = 10
    cuda.syncthreads()
    for turn, action in enumerate((first, second, third)):
        if i == turn and action == READ:
            out[i] = cell[0]
        if i == turn and action == WRITE:
            cell[0] = 20
        if i == turn and action == ATOMIC:
            out[i] = cuda.atomic.add(cell, 0, 1)
        if apart:
            cuda.syncthreads()


MEET = {
    READ: "out[i] = cell[0]",
    WRITE: "cell[0] = 20",
    ATOMIC: "out[i] = cuda.atomic.add(cell, 0, 1)",
}


@pytest.mark.parametrize("second", MEET)
@pytest.mark.parametrize("first", MEET)
def test_two_threads_race_unless_both_read_or_both_are_atomic_or_a_barrier_parts_them(
    first, second
):
    before = {READ: 10, WRITE: 20, ATOMIC: 11}[first]
    seen = [0 if first == WRITE else 10, 0, 0 if second == WRITE else before, 0]
    assert launch(meet, first, NOTHING, second, 1, block=(2, 2)) == seen
    if first == second != WRITE:
        assert launch(meet, first, NOTHING, second, 0, block=(2, 2)) == seen
    else:
        where = {"at": MEET[second], "thread": (0, 1, 0), "block": (2, 2)}
        stops(meet, first, NOTHING, second, 0, problem=r"race.*thread \(0, 0, 0\)", **where)


@cuda.jit
def after_oneself(out, together, reads_first):
    cell = cuda.shared.array(1, out.dtype)
    i = cuda.threadIdx.x
    if reads_first and i == 0:
        out[0] = cell[0]
    if i == reads_first:
        cell[0] = 5
    if i == 0 or together:
        cuda.atomic.add(cell, 0, 2)
    if i == 0:
        cell[0] += 1
    cuda.syncthreads()
    out[i] = cell[0] + 0


def test_a_thread_does_not_race_with_itself():
    assert launch(after_oneself, 0, 0, out=8, block=8) == [8] * 8


def test_a_threads_own_atomic_does_not_hide_its_plain_write():
    stops(after_oneself, 1, 0, problem="race", at="cuda.atomic.add(cell, 0, 2)", thread=(1, 0, 0))


def test_reading_before_a_later_thread_writes_is_called_a_race():
    stops(after_oneself, 0, 1, problem="race", at="cell[0] = 5", thread=(1, 0, 0))


@cuda.jit
def diverge(out, case):
    i = cuda.threadIdx.x
    out[i] = 0
    if case == 0 and i < 2:
        cuda.syncthreads()  # some
    if case == 1:
        if i == 2:
            return
        cuda.syncthreads()  # after a return
    if case == 2:
        for _ in range(1 + i // 2):
            cuda.syncthreads()  # in a loop
    if case == 3 and i < 2:
        cuda.syncthreads()  # one
    elif case == 3:
        cuda.syncthreads()  # another


@pytest.mark.parametrize(
    ("case", "comment"), list(enumerate(["some", "after a return", "in a loop", "another"]))
)
def test_a_barrier_that_not_all_threads_reach_stops_it(case, comment):
    line = f"cuda.syncthreads()  # {comment}"
    stops(diverge, case, problem="not all threads reach", at=line, thread=(2, 0, 0))


def test_the_largest_block_runs():
    assert launch(diverge, 4, out=1024, block=1024) == [0] * 1024


@pytest.mark.parametrize(
    ("grid", "block"),
    [
        (1, 1025), (1, (32, 33)), (1, (1, 1, 65)), (1, 0), (1, -4), (1, (1, 1, 1, 1)),
        (2**31, 4), ((1, 65_536), 4), ((1, 1, 65_536), 4), (-1, 4),
    ],
)  # fmt: skip
def test_a_launch_beyond_cudas_limits_is_refused(grid, block, kernel_device):
    with pytest.raises(DeviceError, match=r"kernel diverge \(.*py:\d+\).*beyond CUDA's limits"):
        minnn.launch(diverge, 4, out=4, grid=grid, block=block, device=kernel_device)


def test_too_much_shared_memory_is_refused():
    @cuda.jit
    def greedy(out):
        first, second = cuda.shared.array(8192, out.dtype), cuda.shared.array(4097, out.dtype)
        out[0] = first[0] + second[0]

    with pytest.raises(DeviceError, match="greedy: 49,156 bytes of shared memory"):
        launch(greedy)


def test_a_fault_leaves_the_simulator_and_the_inputs_as_they_were():
    x = Tensor(np.arange(8).reshape(2, 4), "float32", "sim")
    with pytest.raises(DeviceError):
        launch(stray, x, 8, 0)
    assert launch(stray, x, 0, 0) == [0] * 4
    assert x.to_host().numpy().ravel().tolist() == list(range(8))
