"""Show the versions in use, run a kernel on each device, and say how to mend what fails."""

import argparse
import platform
import sys

import numpy as np

import minnn
from minnn.backends import DEVICES
from minnn.cli.text import one_line

REQUIRED = ("numpy", "numba", "matplotlib", "tqdm", "safetensors", "pillow")
EXTRAS = {"numba-cuda": "cuda13", "pandas": "data", "pooch": "data"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, help="fail unless this device works, too")


def run(args: argparse.Namespace) -> None:
    _show("minnn", f"{minnn.__version__} in {minnn.__path__[0]}")
    _show("python", f"{platform.python_version()} on {platform.platform()}")
    failed = [name for name in (*REQUIRED, *EXTRAS) if not _installed(name) and name in REQUIRED]
    print()
    # Most machines have no GPU, and nothing is wrong with them.
    failed += [
        name for name in DEVICES if not _works(name) and name in ("cpu", "jit", "sim", args.device)
    ]
    if failed:
        raise minnn.DeviceError(f"not working: {', '.join(failed)}; see above for what to do")


def _installed(package: str) -> bool:
    from importlib import metadata  # here, because the other commands should not wait for it

    try:
        _show(package, metadata.version(package))
    except metadata.PackageNotFoundError:
        need, extra = ("optional", f"[{EXTRAS[package]}]") if package in EXTRAS else ("needed", "")
        cure = f'pip install ".{extra}" in minnn\'s folder'
        if package == "numba-cuda" and sys.version_info >= (3, 15):
            cure = f"it has no build for Python 3.15 yet, so use Python 3.14, and there {cure}"
        _show(package, f"not installed ({need}): {cure}")
        return False
    return True


def _works(device: str) -> bool:
    """Multiply two matrices there. 17 is no multiple of a tile."""
    a = np.arange(3 * 17, dtype=np.float32).reshape(3, 17)
    try:
        product = minnn.Tensor(a, device=device) @ minnn.Tensor(a.T, device=device)
        if not np.array_equal(product.to_host().numpy(), a @ a.T):
            raise ArithmeticError("a matrix product came out wrong")
    except minnn.DeviceError as error:
        _show(device, f"unavailable: {error}")
    except Exception as error:  # a broken installation can raise anything
        advice = "install minnn again in a fresh virtual environment"
        _show(device, f"broken: {type(error).__name__}: {error}; {advice}")
    else:
        _show(device, "ok")
        return True
    return False


def _show(name: str, state: str) -> None:
    print(f"{name:<12} {one_line(state)}", flush=True)
