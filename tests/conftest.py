"""One suite for every device: a test that takes ``device`` runs on each of them."""

import os
from pathlib import Path

if "PYTEST_XDIST_WORKER" in os.environ:  # each core has a worker, so more threads would only fight
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

import minnn
from minnn.backends import backend_for

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,  # the first example on a device compiles its kernels
    max_examples=15,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# The tests' kernels stay out of the user's cache. All workers, and their subprocesses, share them.
os.environ.setdefault("MINNN_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "kernels"))

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and "cuda" not in minnn.devices():
        pytest.skip("needs a real GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _failing_if_skipped((yield), excused=item.get_closest_marker("gpu"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failing_if_skipped((yield), excused=False)


def _failing_if_skipped(report, excused):
    """CI installs every oracle and compiler, so a skip there means a check gone missing."""
    if report.skipped and not excused and os.environ.get("MINNN_NO_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped under MINNN_NO_SKIPS: {report.longrepr}",
        )
    return report


def opened(device):
    """A test may call a backend directly, and must not need an earlier test to open it."""
    backend_for(device)
    return device


@pytest.fixture(params=["cpu", "jit", "sim", CUDA])
def device(request):
    return opened(request.param)


@pytest.fixture(params=["jit", "sim", CUDA])
def compiled_device(request):
    """The devices that run kernels."""
    return opened(request.param)


@pytest.fixture(params=["sim", CUDA])
def kernel_device(request):
    """The devices that run CUDA kernels."""
    return opened(request.param)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch, the oracle: pip install torch")


@pytest.fixture(autouse=True)
def seeded():
    minnn.manual_seed(0)
