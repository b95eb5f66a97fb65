"""What each column of a table holds: numbers, a few labels, or something a network cannot take."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.data.recipe import Recipe
from minnn.data.sheet import NO_VALUE, Sheet, is_number, tidy

FEW = 50  # the most values that a text column may have and still be encoded unasked
# $5, EUR 5, 12%, 1 234, 2024-01-31, 12kg and 5 km/h are quantities. 3rd and >50K are labels.
QUANTITY = re.compile(
    r"(?:[A-Z]{3} |[A-Z]*\$|[^\w<>])*(\d[\W\d]*+)(?!(?:st|nd|rd|th)\b)\S*", re.DOTALL
)
KEEP = "name the column in categorical= to keep its labels as they are"


class UnusableError(ValueError):
    """Why a column cannot be loaded as it is."""


@dataclass
class Column:
    """Numbers with NaN in the gaps, or positions in ``labels`` with -1 in the gaps."""

    values: NDArray[Any]
    labels: list[str] | None = None

    @property
    def gaps(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(self.values) if self.labels is None else self.values < 0)

    def as_features(self, rows: slice, mean: float) -> NDArray[Any]:
        """(features, rows): a 0/1 feature for each label, or the numbers with ``mean`` in gaps."""
        values = self.values[None, rows]
        if self.labels:
            return np.asarray(values == np.arange(len(self.labels))[:, None])
        gaps = np.isnan(values)
        return np.where(gaps, mean, values) if gaps.any() else values


class Text:
    """A column of text. Each different cell is examined once, however often it occurs."""

    def __init__(self, categorical: Any, lines: Sequence[int]):
        self.cells = [tidy(cell) for cell in categorical.categories.tolist()]
        self.codes, self.lines = categorical.codes, lines  # row i holds cells[codes[i]]

    def first(self, among: set[str]) -> str:
        """The earliest of these cells and its line, for a message."""
        row = np.array([cell in among for cell in self.cells])[self.codes].argmax()
        return f"{self.cells[self.codes[row]][:40]!r} on line {self.lines[row]}"

    def labels(self, keep_all: bool) -> list[str]:
        """The different values in sorted order, without those that stand for a missing one."""
        kept = {"None", "none", "NONE", "Na", "-" if "+" in self.cells else ""}  # Na is sodium
        labels = {c for c in self.cells if keep_all or c in kept or c.lower() not in NO_VALUE}
        ordered = sorted(labels - {""})
        return sorted(ordered, key=float) if all(is_number(c, ".") for c in ordered) else ordered

    def as_found(self, decimal: str, categorical: bool, most: int) -> Column:
        """Numbers or labels, whichever the cells are. There may be ``most`` labels."""
        labels = self.labels(categorical)
        if not labels:
            raise UnusableError("is empty")
        if categorical:
            return self.as_labels(labels, categorical)
        amounts = {match[1] for match in map(QUANTITY.fullmatch, labels) if match}
        if 2 * len(amounts) > len(labels) or any(is_number(label, decimal) for label in labels):
            return self.as_numbers(decimal)
        # A few rows cannot show whether their values would repeat.
        if len(labels) > min(most, max(5, len(self.codes) // 2)):
            raise UnusableError(
                f"is free text, with {len(labels)} different values such as {labels[0][:40]!r} "
                "(categorical= would encode them all)"
            )
        spellings: dict[str, str] = {}
        for label in labels:
            if (other := spellings.setdefault(_plain(label), label)) != label:
                both = f"{self.first({label})} but {self.first({other})}"
                raise UnusableError(f"has {both} (spell them alike, or {KEEP})")
        return self.as_labels(labels, categorical)

    def as_labels(self, labels: list[str], categorical: bool) -> Column:
        position = {label: at for at, label in enumerate(labels)}
        if new := {c for c in self.labels(categorical) if c not in position}:
            raise UnusableError(
                f"has {self.first(new)}, which the table in like= never had (it has "
                f"{', '.join(map(repr, labels[:20]))}; spell the value as it does, "
                "or empty the cell)"
            )
        positions = np.array([position.get(cell, -1) for cell in self.cells], np.int32)
        return Column(positions[self.codes], labels)

    def as_numbers(self, decimal: str) -> Column:
        numbers = {c: c.replace(",", ".") for c in self.cells if is_number(c, decimal)}
        if odd := {c for c in self.cells if c not in numbers and c.lower() not in NO_VALUE}:
            marks = [mark for mark in ".," if any(is_number(cell, mark) for cell in odd)]
            fixes = [f"pass decimal={mark!r} if that is its decimal mark" for mark in marks]
            for line, code in zip(self.lines[:10], self.codes, strict=False):
                if self.cells[code] in odd and self.cells[code][0].isalpha() and len(odd) == 1:
                    fixes.append(f"pass skip_lines={line - 1} if line {line} is the header")
                    break
            cure = ", or ".join([*fixes, "mend the cell", KEEP])
            raise UnusableError(f"has {self.first(odd)}, which is not a plain number ({cure})")
        whole = all(re.fullmatch(r"[+-]?\d{1,19}", c) and abs(int(c)) < 2**63 for c in self.cells)
        values = [(int if whole else float)(numbers.get(cell, "nan")) for cell in self.cells]
        return Column(np.array(values)[self.codes])


def read_columns(sheet: Sheet, recipe: Recipe, named: bool, follows: bool) -> dict[str, Column]:
    """The inputs and the target. One error reports every column that cannot be used."""
    position, goal = {name: at for at, name in enumerate(recipe.names)}, recipe.target
    wanted = {name: position[name] for name in [*recipe.inputs, goal] if name is not None}
    as_text = {position[name] for name in position.keys() & {*recipe.categorical, *recipe.labels}}
    cells = sheet.read(set(wanted.values()), as_text, recipe.dtype)
    _refuse_totals(sheet, cells, as_text)
    unnamed = named and recipe.inputs[0] in ("column 0", "Unnamed: 0") and len(recipe.inputs) > 1
    if unnamed and not follows and _are_row_numbers(cells[wanted[recipe.inputs[0]]]):
        del wanted[recipe.inputs.pop(0)]
    columns, unusable = {}, {}
    for name, at in wanted.items():
        values, categorical = cells.pop(at), name in recipe.categorical
        try:
            if isinstance(values, np.ndarray):
                whole = name == goal and (values % 1 == 0).all()
                column = Column(values.astype(np.int64) if whole else values)
            elif name in recipe.labels:
                column = Text(values, sheet.lines).as_labels(recipe.labels[name], categorical)
            elif follows:
                column = Text(values, sheet.lines).as_numbers(sheet.decimal)
            else:
                most = len(values) if name == goal else FEW
                column = Text(values, sheet.lines).as_found(sheet.decimal, categorical, most)
            if name != goal or column.values.dtype.kind == "f":  # int64 targets stay int64
                _check_fits(column.values, recipe.dtype, sheet.lines)
            columns[name] = column
        except UnusableError as reason:
            unusable[name] = str(reason)
    gaps = {
        name: f"has no value in {gap.sum()} of its cells, first on line {sheet.lines[gap.argmax()]}"
        for name, column in columns.items()
        if recipe.missing == "error" or (recipe.missing == "fill" and name == goal)
        if (gap := column.gaps).any()
    }
    faults = [f"  {name!r} {fault}" for name, fault in (unusable | gaps).items()]
    if not faults:
        return columns
    if len(faults) > 12:
        faults[10:] = [f"  and {len(faults) - 10} more"]
    if not follows and (to_drop := [name for name in unusable if name != goal]):
        faults.append(f"To leave out the columns that cannot be read, add drop={to_drop}.")
    if goal in gaps:
        faults.append("To leave out the rows with empty cells, pass missing='drop'.")
    elif gaps:
        faults.append(
            "For the empty cells, pass missing='fill' to put in the column's mean (for text, "
            "no category), or missing='drop' to leave out their rows."
        )
    if any(columns[name].labels for name in gaps):
        faults.append("If NA or ? is a label there, name the column in categorical=.")
    raise ValueError("\n".join(["some columns cannot be used as they are.", *faults]))


def _plain(label: str) -> str:
    """What is left of a label without its case and a final full stop."""
    return unicodedata.normalize("NFKC", label).lower().rstrip(".")


def _check_fits(values: NDArray[Any], dtype: np.dtype[Any], lines: Sequence[int]) -> None:
    if (changed := _changed_by(dtype, values)).any():
        wider = "" if _changed_by(np.dtype(float), values).any() else " (dtype='float64' can)"
        line = lines[int(changed.argmax())]
        raise UnusableError(f"has a number on line {line} that {dtype} cannot hold exactly{wider}")


@np.errstate(over="ignore", invalid="ignore")
def _changed_by(dtype: np.dtype[Any], values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which values ``dtype`` would make infinite or, in a column of whole numbers, different."""
    large: NDArray[np.bool_] = np.abs(values) >= 2 ** (np.finfo(dtype).nmant + 1)
    if not large.any():  # smaller whole numbers are all exact
        return large
    stored = values.astype(dtype)
    if (values % 1 > 0).any():
        return np.asarray(np.isinf(stored))
    # From 2**53 on, the digits may have been lost already, in reading.
    return np.asarray(large & ((stored != values) | (np.abs(values) >= 2**53)))


def _are_row_numbers(cells: Any) -> bool:
    """Pandas and R keep each row's number when rows are shuffled or left out."""
    whole = isinstance(cells, np.ndarray) and ((cells >= 0) & (cells % 1 == 0)).all()
    return bool(whole and np.diff(np.sort(cells)).all())


def _refuse_totals(sheet: Sheet, cells: dict[int, Any], as_text: set[int]) -> None:
    """A spreadsheet's last row often adds up the others, and is no sample."""
    numbers = [values for values in cells.values() if isinstance(values, np.ndarray)]
    start, is_total = sheet.last[0], False
    if len(sheet.lines) > 5 and not is_number(start, sheet.decimal):
        sums = sum(
            abs(np.nansum(values[:-1]) - values[-1]) < 0.001 * abs(values[-1])  # it may be rounded
            for values in numbers
            if np.count_nonzero(values[:-1]) > 1  # one value that occurs again is no sum
        )
        is_total = sums > 1 and (not start or sheet.occurs_once(start, 0))
    for at, cell in enumerate(sheet.last):
        if cell.lower().rstrip("s:") in ("total", "grand total") and at not in as_text:
            is_total = is_total or sheet.occurs_once(cell, at)
    if is_total:
        raise ValueError(
            f"line {sheet.lines[-1]} ({', '.join(sheet.last[:6])}) holds the totals of the rows "
            "above it. Delete that row or, if it is a sample, move it up"
        )
