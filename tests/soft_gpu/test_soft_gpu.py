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


def test_an_allocation_spoils_a_capture():
    from cuda.bindings import driver

    from minnn.backends.cuda.language import cuda

    cuda.current_context()
    _, stream = driver.cuStreamCreate(0)
    result = driver.CUresult
    assert driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode(1)) == (0,)
    assert driver.cuMemAlloc(4)[0] == result.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
    assert driver.cuStreamEndCapture(stream)[0] == result.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED


def test_an_unknown_instruction_is_named():
    from soft_gpu.translate import translate

    with pytest.raises(NotImplementedError, match=r"lacks the instruction popc\.b32"):
        translate(".visible .entry k()\n{\n\tpopc.b32 %r1, %r2;\n\tret;\n}\n")
