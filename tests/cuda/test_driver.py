"""What only "cuda" has: graphs, kernels kept on the disk, and a context for each Python thread."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minnn
from minnn import DeviceError, nn, optim
from minnn.backends import driver
from minnn.backends.cuda.language import cuda

pytestmark = pytest.mark.gpu


def train(**options):
    """The bits of the losses and the weights after ten steps, of which seven can be replayed."""
    minnn.manual_seed(0)
    x, y = minnn.normal((40, 5), device="cuda"), minnn.Tensor(np.arange(40) % 3, device="cuda")
    model = nn.Sequential(nn.Linear(5, 7), nn.ReLU(), nn.Linear(7, 3)).to_device("cuda")
    history = minnn.fit(
        model, x, y, loss=minnn.cross_entropy, optimizer=optim.SGD(model.parameters(), 0.1, 0.9),
        epochs=1, batch_size=4, progress=False, **options,
    )  # fmt: skip
    return history.loss, [w.to_host().numpy().tobytes() for w in model.parameters()]


@pytest.fixture
def intercept(monkeypatch):
    """``intercept(name, stand_in)`` replaces a function of the driver, and lists its calls."""

    def install(name, stand_in=None):
        real, calls = driver.call, []

        def call(called, *arguments):
            if called != name:
                return real(called, *arguments)
            calls.append(arguments)
            return (stand_in or (lambda go, _: go()))(lambda: real(called, *arguments), arguments)

        monkeypatch.setattr(driver, "call", call)
        return calls

    return install


@pytest.mark.parametrize(("setting", "graphs"), [(None, 7), ("0", 0)])
def test_fit_replays_as_a_graph_unless_told_not_to(intercept, monkeypatch, setting, graphs):
    monkeypatch.delenv("MINNN_CUDA_GRAPHS", raising=False)
    if setting:
        monkeypatch.setenv("MINNN_CUDA_GRAPHS", setting)
    calls = intercept("cuGraphLaunch")
    assert train() == train(replay=False)
    assert len(calls) == graphs


def refuse(go, arguments):
    raise DeviceError("refused")


def refuse_in_a_capture(go, arguments):
    return refuse(go, arguments) if int(arguments[8]) else go()


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("cuStreamBeginCapture", refuse, "refused"),
        ("cuLaunchKernel", refuse_in_a_capture, "refused"),
        ("cuGraphInstantiate", refuse, "refused"),
        ("cuGraphLaunch", refuse, "refused"),
        ("cuGraphLaunch", lambda go, _: None, "its results differed"),
        ("cuGraphLaunch", lambda go, _: (go(), go()), "its results differed"),
    ],
)
def test_training_goes_on_without_a_graph_that_fails_and_says_so(intercept, name, fault, message):
    expected = train(replay=False)
    intercept(name, fault)
    with pytest.warns(UserWarning, match=f"without a CUDA graph.*{message}"):
        assert train() == expected


def test_python_threads_share_the_gpu():
    def work(seed):
        a = np.random.default_rng(seed).integers(-4, 5, (9, 9)).astype("float32")
        x = minnn.Tensor(a, device="cuda")
        for _ in range(200):
            np.testing.assert_array_equal((x @ x).to_host().numpy(), a @ a)

    work(0)  # so that the threads find their memory in the pool, and start with a copy
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


SECOND_RUN = """
import sys
import minnn
from minnn.backends import driver

compiled, real = [], driver.compile_kernel
driver.compile_kernel = lambda *arguments: compiled.append(arguments) or real(*arguments)
gain = float(sys.argv[1])
scaled = minnn.elementwise(lambda x: gain * x, lambda x, y: gain)
print(scaled(minnn.ones(3, device="cuda")).sum().item(), len(compiled))
"""


def test_a_second_run_compiles_only_what_has_changed(tmp_path):
    def run(gain):
        environment = os.environ | {"MINNN_CACHE": str(tmp_path)}
        command = [sys.executable, "-c", SECOND_RUN, gain]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert [run("2"), run("2"), run("5")] == [["6.0", "4"], ["6.0", "0"], ["15.0", "1"]]


def test_a_kernel_with_a_signature_takes_the_types_of_its_arguments():
    @cuda.jit("void(float32[:])")
    def increment(x):
        x[0] += 1

    x = minnn.ones(1, dtype="int64", device="cuda")
    minnn.launch(increment, x, grid=1, block=1)
    assert x.item() == 2


def test_a_profile_keeps_compiling_apart_from_running():
    @cuda.jit
    def fresh(x):
        x[0] = 2

    with minnn.profile() as p:
        minnn.launch(fresh, minnn.ones(1, device="cuda"), grid=1, block=1)
    assert 0 < p.kernels["fresh"].seconds < p.compile_seconds
