"""The two ops that a language model needs beyond those of a dense network."""

from typing import Any

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.ops import Result


def embedding(backend: Backend, table: Array, tokens: Array, *, padding: int | None) -> Result:
    """y = table[tokens]. The row ``padding`` gets no gradient"""
    rows, (count, width) = tokens.reshape(-1), table.shape
    message = f"Embedding: a token is out of range: with {count} rows, use 0 to {count - 1}"
    backend.check_range(rows, 0, count, IndexError(message))

    def for_table(grad: Array) -> Array:
        total = backend.full_like(grad, 0, (count, width))
        backend.put_rows(total, rows, grad.reshape((rows.size, width)), add=True)
        if padding is not None:
            backend.copy_into(total[padding], grad.dtype.type(0))
        return total

    return backend.take_rows(table, rows).reshape((*tokens.shape, width)), [for_table]


def triangle(backend: Backend, x: Array, *, diagonal: int, fill: Any) -> Result:
    """y[..., i, j] = x[..., i, j] where j <= i + diagonal, and fill elsewhere"""
    rows = backend.positions_like(backend.empty_like(x, (x.shape[-2], 1)))
    columns = backend.positions_like(backend.empty_like(x, x.shape[-1:]))
    kept = backend.map(lambda row, column, d: column <= row + d, rows, columns, np.int64(diagonal))

    def masked(values: Array, fill: Any) -> Array:
        return backend.map(lambda k, v, f: np.where(k, v, f), kept, values, values.dtype.type(fill))

    return masked(x, fill), [lambda grad: masked(grad, 0)]
