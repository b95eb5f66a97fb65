"""The software GPU refuses what a real one would. These tests run only under ``soft_gpu/run``."""

import os
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif("SOFT_GPU" not in os.environ, reason="needs tests/soft_gpu/run"),
]

STRAY_WRITE = """
import sys
from minnn.backends.cuda.language import cuda

@cuda.jit
def store(out, index):
    out[index] = 1

out = cuda.device_array(5, "float32")
for index in (4, 5):
    store[1, 1](out, index)
    cuda.synchronize()
    print(index)
"""


def test_a_write_just_past_an_allocation_fails_the_next_call():
    run = subprocess.run([sys.executable, "-c", STRAY_WRITE], capture_output=True, text=True)
    assert run.stdout.split() == ["4"]
    assert "ILLEGAL_ADDRESS" in run.stderr


def test_a_missing_dependency_spoils_a_graph(monkeypatch):
    import minnn
    from minnn.backends import driver, runtime_for

    monkeypatch.setattr(driver, "dependencies", lambda launches: [set() for _ in launches])
    x, runtime = minnn.ones(3, device="cuda"), runtime_for("cuda")
    with runtime.recording() as record:
        (x + x).sum().exp()
    runtime.copy_into(x._array, x.dtype.type(2))
    with pytest.warns(UserWarning, match="its results differed"):
        runtime.replayer(record)()


def test_an_unknown_instruction_is_named():
    from soft_gpu.translate import translate

    with pytest.raises(NotImplementedError, match=r"lacks the instruction popc\.b32"):
        translate(".visible .entry k()\n{\n\tpopc.b32 %r1, %r2;\n\tret;\n}\n")
