import os
import subprocess
import sys

import pytest

#: What the programs of these tests begin with. ``work`` is large enough to be shared among threads.
PRELUDE = """
import hashlib, os, sys, threading
import numpy as np
import minnn

def work(seed=0, device="jit"):
    values = np.random.default_rng(seed).integers(-3, 4, (2, 300, 300)).astype("float32")
    a, b = (minnn.Tensor(each, device=device) for each in values)
    return (a @ b + a).to_host().numpy()  # small whole numbers, so every device is exact

def is_right(seed=0):
    return np.array_equal(work(seed), work(seed, "cpu"))
"""


@pytest.fixture
def start():
    """``start(program, **environment)`` gives a new Python process, which ends with the test."""
    processes = []

    def start(program, **environment):
        command, pipe = [sys.executable, "-c", PRELUDE + program], subprocess.PIPE
        environment = os.environ | {name: str(value) for name, value in environment.items()}
        processes.append(
            subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """The same, to its end. Gives what it printed, and what it wrote to stderr."""

    def run(program, **environment):
        process = start(program, **environment)
        out, errors = process.communicate(timeout=600)
        assert process.returncode == 0, out + errors
        return out.strip(), errors

    return run
