"""What one column of a table holds: numbers, a few labels, or something a network cannot take."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.data.sheet import NO_VALUE, is_number

FEW = 50  # the most values that a text column may have and still be encoded unasked
NUMBER_LIKE = re.compile(r"\W*\d[\W\d]*( \w{1,3})?")  # $5, 12%, 1 234, 2024-01-31, 5 kg


@dataclass
class Column:
    """Numbers, or positions in ``labels``. NaN stands for an empty cell."""

    values: NDArray[Any]
    labels: list[str] | None = None
    ready: bool = False  # whether the first reading, as numbers, has put it in its place

    @property
    def empty(self) -> NDArray[np.bool_]:
        if self.ready:
            return np.zeros(len(self.values), bool)
        return np.asarray(np.isnan(self.values))

    def as_features(self, rows: slice | NDArray[np.bool_]) -> NDArray[Any]:
        """Those rows as a 0/1 column for each label, or as one column with its mean in the gaps."""
        values = self.values[rows, None]
        if self.labels:
            return np.asarray(values == np.arange(len(self.labels)))
        return np.where(np.isnan(values), np.nanmean(values), values)


class UnusableError(ValueError):
    """Why a column cannot be loaded as it is."""


def from_text(
    cells: Sequence[str], lines: Sequence[int], decimal: str, *, categorical: bool, most: int
) -> Column:
    """Read a column that is not plain numbers throughout. It may have ``most`` labels."""
    tidy = {cell: unicodedata.normalize("NFC", cell.strip()) for cell in set(cells)}
    cells, distinct = list(map(tidy.__getitem__, cells)), set(tidy.values()) - {""}
    if not distinct:
        raise UnusableError("is empty")
    if categorical:
        return _encoded(cells, distinct)
    numbers = {cell: float(cell.replace(",", ".")) for cell in distinct if is_number(cell, decimal)}
    if numbers or 2 * sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in distinct) > len(distinct):
        for line, cell in zip(lines, cells, strict=True):
            if cell not in numbers and cell.lower() not in NO_VALUE:
                raise UnusableError(_not_a_number(cell, line))
        return Column(np.array([numbers.get(cell, np.nan) for cell in cells]))
    # A few rows cannot show whether their values would repeat.
    if len(distinct) > min(most, max(5, len(cells) // 2)):
        raise UnusableError(
            f"is free text, with {len(distinct)} different values such as {min(distinct)[:40]!r} "
            "(categorical= would encode them all)"
        )
    _check_labels(cells, lines)
    return _encoded(cells, distinct)


def _check_labels(cells: list[str], lines: Sequence[int]) -> None:
    """Refuse what would become a category of its own by mistake."""
    fix = "or name the column in categorical= to keep its labels as they are"
    if cells[-1].lower().rstrip("s:") in ("total", "grand total") and cells[-1] not in cells[:-1]:
        raise UnusableError(f"ends with {cells[-1]!r} on line {lines[-1]} (delete that row, {fix})")
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(filter(None, cells)):
        first = spellings.setdefault(
            unicodedata.normalize("NFKC", label).lower().rstrip("."), label
        )
        if first != label:
            raise UnusableError(
                f"has {first!r} on line {lines[cells.index(first)]} but {label!r} on line "
                f"{lines[cells.index(label)]} (spell them alike, {fix})"
            )


def _encoded(cells: list[str], distinct: set[str]) -> Column:
    labels = sorted(distinct)
    if all(is_number(label, ".") for label in labels):
        labels.sort(key=float)
    code = {"": np.nan} | {label: position for position, label in enumerate(labels)}
    return Column(np.fromiter(map(code.__getitem__, cells), float, len(cells)), labels)


def _not_a_number(cell: str, line: int) -> str:
    fixes = [
        f"pass decimal={mark!r} if that is its decimal mark"
        for mark in ".,"
        if is_number(cell, mark)
    ]
    if line <= 10 and cell.replace(" ", "").isidentifier():
        fixes.append(f"pass skip_lines={line - 1} if that line is the header")
    fixes += ["mend the cell", "name the column in categorical= if it holds labels"]
    return f"has {cell[:40]!r} on line {line}, which is not a plain number ({', or '.join(fixes)})"


def last_whole(dtype: np.dtype[Any]) -> int:
    """Up to here, a float of this type holds each whole number, and no other rounds to it."""
    return int(2 ** (np.finfo(dtype).nmant + 1) - 1)


def changed_by(dtype: np.dtype[Any], values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which values ``dtype`` would make infinite or, in a column of whole numbers, different."""
    changed: NDArray[np.bool_] = np.abs(values) > last_whole(dtype)
    if not changed.any():
        return changed
    with np.errstate(over="ignore"):
        stored = values.astype(dtype)
    if (values % 1 > 0).any():
        return np.asarray(np.isinf(stored))
    # From 2**53 on, the digits may have been lost already, in reading.
    changed &= (stored != values) | (np.abs(values) >= 2**53)
    return changed
