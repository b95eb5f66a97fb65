import importlib.util
import sys
from pathlib import Path

import pytest

import minnn


@pytest.fixture(scope="module")
def answer(request):
    """The exercise that a file of checks is named after, imported."""
    path = Path(__file__).parents[1] / request.path.name.removeprefix("test_")
    if not path.exists():
        pytest.fail(f"{path.name} should be beside the checks folder: see README.md", pytrace=False)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def digits():
    """20,000 training images with their labels, and 5,000 others."""
    (x, y), _ = minnn.data.mnist()
    return (x[:20_000], y[:20_000]), (x[-5000:], y[-5000:])


@pytest.fixture(autouse=True)
def seeded():
    minnn.manual_seed(0)
