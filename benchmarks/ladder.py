"""The matmul ladder beside cuBLAS, in true float32. Each rung is checked before it is timed.

    python benchmarks/ladder.py [--device sim] [--small] [--alone]

On "sim" it checks small products and prints no times.
"""

import argparse
import ast
import math
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from machine import PEERS_PYTHON, print_table
from products import gigaflops

import minnn
from minnn.backends import cuda as backend
from minnn.backends.cuda.language import cuda
from minnn.tensor import wrap

LESSON = Path(__file__).parents[1] / "tutorials" / "08_matmul_ladder.py"
LARGE = [(4096, 4096, 4096), (1024, 1024, 1024), (256, 1024, 1024), (32, 784, 128)]
SMALL = [(70, 520, 33)]


def lesson_rungs() -> dict[str, Callable]:
    """The lowest rungs live in the tutorial. Take its definitions without running it."""
    tree = ast.parse(LESSON.read_text(encoding="utf-8"))
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    names = {"cuda": cuda, "minnn": minnn, "np": np, "math": math, "TILE": 16, "__name__": "lesson"}
    exec(compile(tree, LESSON, "exec"), names)
    return {name: names[f"{name}_matmul"] for name in ("naive", "coalesced", "tiled")}


def library_rung(each: int, parts: int, a: minnn.Tensor, b: minnn.Tensor) -> minnn.Tensor:
    return wrap(backend.matmul(a._array, b._array, rung=(each, parts)))


def cublas(shapes: list[tuple[int, int, int]]) -> list[float]:
    command = [PEERS_PYTHON, Path(__file__).with_name("products.py"), repr(shapes)]
    return list(map(float, subprocess.check_output(command).split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--small", action="store_true", help="one small product")
    parser.add_argument("--alone", action="store_true", help="without cuBLAS, which needs PyTorch")
    args = parser.parse_args()
    device, shapes = args.device, SMALL if args.small or args.device == "sim" else LARGE
    rungs = lesson_rungs() | {
        "shared-memory tiles": partial(library_rung, 1, 1),
        "4x4 register tiles": partial(library_rung, 4, 1),
        "8x8 register tiles": partial(library_rung, 8, 1),
        "shared-memory tiles, long axis in 6": partial(library_rung, 1, 6),
        "minnn's choice": minnn.matmul,
    }
    cells: dict[str, list[str]] = {name: [] for name in rungs}
    peers = cublas(shapes) if device == "cuda" and not args.alone else [None] * len(shapes)
    for (rows, inner, columns), peer in zip(shapes, peers, strict=True):
        random = np.random.default_rng(0)
        a, b = (random.random(shape, np.float32) for shape in ((rows, inner), (inner, columns)))
        expected, operands = a @ b, [minnn.Tensor(each, device=device) for each in (a, b)]
        for name, product in rungs.items():
            np.testing.assert_allclose(product(*operands).to_host(), expected, 1e-4, err_msg=name)
            if device == "sim":
                cells[name].append("right")
                continue
            speed = gigaflops(product, *operands, minnn.synchronize)
            cells[name].append(f"{speed:,.0f}" + (f" ({speed / peer:.0%})" if peer else ""))
    title = "GFLOP/s (share of cuBLAS)" if device == "cuda" else "rung"
    headers = [title, *("x".join(map(str, shape)) for shape in shapes)]
    print_table(headers, [[name, *row] for name, row in cells.items()])


if __name__ == "__main__":
    main()
