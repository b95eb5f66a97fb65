"""What ``import minnn`` loads, and that the rest is there when asked for."""

import subprocess
import sys

SCRIPT = """
import sys
import minnn

later = "numba matplotlib pandas PIL tqdm minnn.plot minnn.debug minnn.checkpoint".split()
assert not set(later) & set(sys.modules), set(later) & set(sys.modules)
assert set(minnn.__all__) <= set(dir(minnn))
assert callable(minnn.checkpoint.read_info)
from minnn import *
assert callable(plot.history) and callable(save) and callable(profile)
"""


def test_tools_load_at_their_first_use():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
