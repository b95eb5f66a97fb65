"""The cells of a sheet, parsed by pandas into numbers or into text."""

import io
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from minnn.data.extras import require
from minnn.data.sheet import Sheet, is_number

PIECE = 500_000  # cells that one thread parses at a time; more, if it parses them as many columns


class Numbers(NamedTuple):
    """A sheet read as numbers."""

    x: NDArray[Any]  # (rows, features)
    y: NDArray[Any]  # (rows,)
    largest: NDArray[Any]  # each column's largest magnitude: NaN unless it is numbers throughout


def as_numbers(sheet: Sheet, features: list[int], goal: int, dtype: np.dtype[Any]) -> Numbers:
    """All the cells at once. Pandas parses on one core, so several pieces are parsed at a time."""
    from concurrent.futures import ThreadPoolExecutor  # here, so that `import minnn` stays quick

    require("pandas", "load_csv")  # before any thread needs it
    rows, width = len(sheet.rows), len(sheet.sample[0])
    x, y = np.empty((rows, len(features)), dtype), np.empty(rows, dtype)
    last_row = sheet.rows[-1].split(sheet.separator)
    numeric = all(is_number(cell.strip(), sheet.decimal) for cell in last_row)
    step = max(1, (PIECE if numeric else 6 * PIECE) // width)

    @np.errstate(over="ignore")
    def parse_piece(start: int) -> NDArray[Any]:
        part = slice(start, start + step)
        text = "".join(sheet.rows[part])
        cells = _in_one_column(sheet, text) if numeric and '"' not in text else None
        if cells is not None:
            piece = cells.astype(dtype).reshape(-1, width)
        else:
            frame = _parse(sheet, text)
            frame[[at for at, kind in enumerate(frame.dtypes) if kind.kind not in "iuf"]] = np.nan
            piece = frame.to_numpy(dtype)
        x[part], y[part] = piece.take(features, axis=1), piece[:, goal]
        return np.asarray(np.maximum(piece.max(0), -piece.min(0)))

    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as threads:
        largest = list(threads.map(parse_piece, range(0, rows, step)))
    return Numbers(x, y, np.max(largest, axis=0))


def _in_one_column(sheet: Sheet, text: str) -> NDArray[Any] | None:
    """The cells, row by row, if all are numbers. Pandas takes longer the more columns there are."""
    ended = (text if text.endswith("\n") else text + "\n").replace("\n", sheet.separator)
    layout = {"sep": "\0", "lineterminator": sheet.separator, "skip_blank_lines": False}
    cells = _parse(sheet, ended, names=[0], **layout)[0].to_numpy()
    return np.asarray(cells) if cells.dtype.kind in "iuf" else None


def as_columns(sheet: Sheet, positions: list[int], **options: Any) -> dict[int, NDArray[Any]]:
    """Some columns, each in the type that pandas gives it."""
    frame = _parse(sheet, "".join(sheet.rows), usecols=positions, **options) if positions else {}
    return {position: frame[position].to_numpy() for position in positions}


def _parse(sheet: Sheet, text: str, **options: Any) -> Any:
    """The rows as a DataFrame, in which no text is taken for a missing value."""
    return require("pandas", "load_csv").read_csv(
        io.BytesIO(text.encode()),
        decimal=sheet.decimal,
        header=None,
        na_filter=False,
        skipinitialspace=" " in text,  # it costs a third more
        low_memory=False,
        **{"sep": sheet.separator} | options,
    )
