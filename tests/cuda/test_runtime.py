"""Device arrays are views, as NumPy's are, into memory that a pool lends out."""

import gc
import math
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import minnn
from minnn.backends import cuda, runtime_for
from minnn.backends.runtime.memory import capacity_for
from minnn.backends.simulator.device import Simulator

FLOAT32 = np.dtype("float32")


@settings(max_examples=150)
@given(data=st.data())
def test_a_chain_of_views_holds_what_numpys_does(kernel_device, data):
    shape = data.draw(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4))
    host = np.arange(math.prod(shape), dtype=FLOAT32).reshape(shape)
    array = cuda.from_host(host, kernel_device)
    for step in data.draw(st.lists(st.sampled_from("itbr"), min_size=1, max_size=3)):
        if step == "i":
            key = data.draw(basic_indices(host.shape, allow_newaxis=True, max_dims=4))
            host, array = np.asarray(host[key]), array[key]
        elif step == "t":
            order = data.draw(st.permutations(range(host.ndim)))
            host, array = host.transpose(order), array.transpose(order)
        elif step == "b":
            wider = tuple(3 if n == 1 else n for n in (1, *host.shape)[-max(host.ndim, 2) :])
            host, array = np.broadcast_to(host, wider), array.broadcast_to(wider)
        else:
            new = data.draw(st.sampled_from([(host.size,), (1, host.size), host.shape[::-1]]))
            host, array = host.reshape(new), array.reshape(new)
    np.testing.assert_array_equal(cuda.to_host(array), host, strict=True)


def test_a_reshape_copies_only_when_strides_cannot_describe_it():
    array = Simulator().upload(np.zeros((4, 6), FLOAT32))
    assert array[::2].reshape((2, 2, 3)).buffer is array.buffer
    assert array[::2].reshape(12).buffer is not array.buffer


@pytest.mark.parametrize("key", [4, -5, (0, 6), (0, 0, 0), (..., ...)])
def test_a_bad_index_raises(key):
    with pytest.raises(IndexError):
        Simulator().empty((4, 6), FLOAT32)[key]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int32", "int64", "float32", "float64"])
def test_a_read_only_array_of_each_type_comes_back(kernel_device, dtype):
    host = np.frombuffer((np.arange(5) % 2).astype(dtype).tobytes(), dtype)
    back = cuda.to_host(cuda.from_host(host, kernel_device))
    np.testing.assert_array_equal(back, host, strict=True)


class Small(Simulator):
    """A device with room for 1,500 numbers, which frees by weak reference as numba-cuda does."""

    used = 0

    def _allocate(self, capacity, dtype):
        if self.used + capacity > 1500:
            raise MemoryError
        memory = super()._allocate(capacity, dtype)
        memory = memory._replace(data=memory.data.view(Tracked))
        self.used += capacity
        weakref.finalize(memory.data, lambda: setattr(self, "used", self.used - capacity))
        return memory


class Tracked(np.ndarray):
    """Unlike a plain array, it is one of the objects that the cycle collector looks at."""


def test_memory_is_lent_again_once_its_last_view_is_gone():
    runtime = Simulator()
    view = runtime.empty((10, 100), FLOAT32).T
    memory = view.buffer.memory
    assert runtime.empty((1000,), FLOAT32).buffer.memory is not memory
    assert (runtime.pool.bytes_in_use, runtime.pool.peak_bytes) == (4000, 8000)
    del view
    assert runtime.pool.bytes_in_use == 0
    assert runtime.empty((999,), FLOAT32).buffer.memory is memory


def test_memory_that_the_cycle_collector_returns_has_not_been_freed():
    runtime = Small()
    cycle = [runtime.empty((1024,), FLOAT32)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert (runtime.pool.bytes_in_use, runtime.used) == (0, 1024)


def test_idle_memory_is_given_back_when_the_device_runs_out():
    runtime = Small()
    runtime.upload(np.zeros(1024, FLOAT32))
    kept = runtime.empty((1280,), FLOAT32)
    assert runtime.used == kept.size


def test_running_out_states_the_size_and_loses_nothing():
    runtime = Small()
    kept = runtime.upload(np.ones(1000, FLOAT32))
    with pytest.raises(MemoryError, match=r"2,400 bytes \(float32 of shape \(20, 30\)\).* 4,000"):
        runtime.empty((20, 30), FLOAT32)
    assert runtime.download(kept).sum() == 1000


def test_an_array_beyond_32_bit_positions_is_refused():
    with pytest.raises(MemoryError, match="limit of 2,147,483,647 elements"):
        Simulator().empty((2**16, 2**15), FLOAT32)


@given(st.integers(0, 2**31))
def test_rounding_a_size_up_wastes_little(size):
    assert size <= capacity_for(size) <= max(size + 64, size * 9 / 8)


@pytest.mark.parametrize("graphs", ["0", "1"])
def test_a_replay_keeps_its_memory_and_repeats_its_launches(kernel_device, graphs, monkeypatch):
    monkeypatch.setenv("MINNN_CUDA_GRAPHS", graphs)
    runtime = runtime_for(kernel_device)
    x = runtime.upload(np.ones(5, FLOAT32))
    with runtime.recording(execute=False) as launches:
        cuda.copy_into(x, cuda.map(np.add, x, x))
    replay = runtime.replayer(launches)
    del launches
    bystander = runtime.upload(np.zeros(5, FLOAT32))
    for _ in range(3):
        replay()
    assert runtime.download(x).tolist() == [8] * 5
    assert not runtime.download(bystander).any()


@pytest.mark.parametrize("picks", [128, 129, 700])
def test_rows_that_are_named_many_times_are_put_in_order(device, picks):
    random = np.random.default_rng(0)
    rows, values = random.integers(0, 300, picks), random.integers(-9, 9, (picks, 3))
    table = minnn.zeros(300, 3, device=device, requires_grad=True)
    table[rows].backward(minnn.Tensor(values, "float32", device))
    last = minnn.zeros(300, 3, device=device)
    last[rows] = minnn.Tensor(values, "float32", device)
    sums, expected = np.zeros((300, 3)), np.zeros((300, 3))
    for row, value in zip(rows, values, strict=True):
        sums[row], expected[row] = sums[row] + value, value
    np.testing.assert_array_equal(table.grad.to_host().numpy(), sums)
    np.testing.assert_array_equal(last.to_host().numpy(), expected)
