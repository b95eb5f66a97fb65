"""The speed of a matrix product. As a script, it prints cuBLAS's for a list of shapes."""

import ast
import sys
from collections.abc import Callable

from machine import seconds


def gigaflops(product: Callable, a, b, wait: Callable[[], None]) -> float:
    operations = 2 * a.shape[0] * a.shape[1] * b.shape[1]
    calls = 1 if operations > 1e10 else 5  # several short ones share the cost of waiting

    def work() -> None:
        for _ in range(calls):
            product(a, b)
        wait()

    return calls * operations / seconds(work) / 1e9


if __name__ == "__main__":
    import torch

    torch.set_float32_matmul_precision("highest")
    for rows, inner, columns in ast.literal_eval(sys.argv[1]):
        a, b = torch.rand(rows, inner, device="cuda"), torch.rand(inner, columns, device="cuda")
        print(gigaflops(torch.matmul, a, b, torch.cuda.synchronize))
