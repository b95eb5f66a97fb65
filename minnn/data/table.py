"""``load_csv``: a table of examples, as tensors."""

import csv
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minnn.data import cells
from minnn.data.columns import FEW, Column, UnusableError, changed_by, from_text, last_whole
from minnn.data.sheet import Sheet
from minnn.tensor import Tensor, wrap

type Key = str | int  # a column's name or position
MAX_VALUES = 2**30  # in the 0/1 features


@dataclass(frozen=True)
class Table:
    """A CSV file's rows, in the file's order."""

    x: Tensor  #: (rows, features), not scaled.
    y: Tensor  #: (rows,): positions in ``classes``, or the file's numbers (int64 if all are whole).
    features: list[str]  #: The name of each column of ``x``.
    classes: list[str] | None  #: The target's labels, or None if it holds numbers.
    categories: dict[str, list[str]]  #: Each text column's values; each value has a 0/1 feature.
    dropped_lines: list[int]  #: The lines of the file that ``missing="drop"`` left out.


def load_csv(
    path: str | os.PathLike[str],
    target: Key,
    *,
    drop: Key | Iterable[Key] = (),
    categorical: Key | Iterable[Key] = (),
    missing: Literal["error", "fill", "drop"] = "error",
    dtype: DTypeLike = "float32",
    header: bool | None = None,
    skip_lines: int = 0,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read a table whose column ``target``, a name or a position, is what a model should predict.

    The columns in ``drop`` are left out, and those in ``categorical`` are encoded whatever they
    hold. An empty cell is an error unless ``missing`` is ``"fill"`` (with the column's mean) or
    ``"drop"`` (its row). ``header``, ``separator`` and ``decimal`` are found from the file; where
    it leaves a doubt, the error says what to pass.
    """
    dtype, one_byte = np.dtype(dtype), separator is None or len(separator.encode()) == 1
    for option, value, valid, expected in [
        ("missing", missing, missing in ("error", "fill", "drop"), "'error', 'fill' or 'drop'"),
        ("dtype", dtype.name, dtype in (np.float32, np.float64), "'float32' or 'float64'"),
        ("header", header, isinstance(header, bool | None), "True or False"),  # pandas' 0 is True
        ("skip_lines", skip_lines, isinstance(skip_lines, int) and skip_lines >= 0, "0 or more"),
        ("separator", separator, one_byte, "one ASCII character"),
        ("decimal", decimal, decimal in (None, ".", ","), "'.' or ','"),
    ]:
        if not valid:
            raise ValueError(f"load_csv: {option} must be {expected}, got {value!r}")
    try:
        sheet = Sheet(_read_lines(Path(path), encoding), skip_lines, separator, decimal)
        header = sheet.has_header(target) if header is None else header
        names = _take_names(sheet, header)
        goal = _name_of(target, names)
        if sheet.unused_columns and not header and not isinstance(target, str) and target < 0:
            raise ValueError(
                f"its last column is empty, so target={target} is in doubt: the labels may be "
                f"missing. If the lines merely end with a {sheet.separator!r}, count from the "
                f"left: target={names.index(goal)}"
            )
        unwanted, encoded = _names_of(drop, names), _names_of(categorical, names)
        wanted = {name: names.index(name) for name in names if name not in unwanted}
        if goal not in wanted or len(wanted) < 2:
            raise ValueError("drop= must leave the target and at least one other column")
        features = [position for name, position in wanted.items() if name != goal]
        numbers = cells.as_numbers(sheet, features, wanted[goal], dtype)
        columns, unusable = _read_columns(sheet, numbers, wanted, goal, encoded)
        _check(columns, unusable, goal, missing, sheet.lines)
        return _assemble(numbers.x, columns, goal, missing, np.array(sheet.lines))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"load_csv: {path}: {error}") from None


def _read_lines(path: Path, encoding: str) -> list[str]:
    try:
        with path.expanduser().open(encoding=encoding) as file:
            lines = [line.removeprefix("\ufeff") for line in file]
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding} text. Pass encoding='cp1252' for Excel's \"CSV\" in Western "
            'languages, or \'utf-16\' for its "Unicode Text". Save a workbook as "CSV UTF-8", '
            "and unpack an archive"
        ) from None
    for number, line in enumerate(lines, 1):
        if "\0" in line:  # pandas would cut the cell short there
            raise ValueError(f"line {number} has a NUL; remove it, or pass the right encoding=")
    return lines


def _take_names(sheet: Sheet, header: bool) -> list[str]:
    """Name every column, and leave only data in the sheet."""
    given = sheet.sample[0] if header else [""] * len(sheet.sample[0])
    names = [unicodedata.normalize("NFC", name) or f"column {i}" for i, name in enumerate(given)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{count} columns are named {name!r}. Rename them, or do without names: "
            f"header=False, skip_lines={sheet.lines[0]}"
        )
    if header:
        del sheet.rows[0], sheet.lines[0]
    if not sheet.rows:
        raise ValueError("it has a header but no rows")
    return names


def _name_of(key: Key, names: list[str]) -> str:
    if isinstance(key, str) and (name := unicodedata.normalize("NFC", key.strip())) in names:
        return name
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return names[key]
    listed = ", ".join(map(repr, names if len(names) <= 20 else [*names[:10], "...", *names[-5:]]))
    raise ValueError(
        f"there is no column {key!r}. Pass a position from 0 to {len(names) - 1} (-1 is the last) "
        f"or one of {listed}. If the names are on a line that was taken for data, pass header=True "
        "and, for any title above them, skip_lines="
    )


def _names_of(keys: Key | Iterable[Key], names: list[str]) -> set[str]:
    return {_name_of(key, names) for key in ([keys] if isinstance(keys, str | int) else keys)}


def _read_columns(
    sheet: Sheet, numbers: cells.Numbers, wanted: dict[str, int], goal: str, encoded: set[str]
) -> tuple[dict[str, Column], dict[str, str]]:
    """The columns that can be used, and the reason for each that cannot."""
    dtype = numbers.x.dtype
    numeric = {at for name, at in wanted.items() if name not in encoded}
    # Small numbers are ready. Large ones may have been rounded, so they are read again.
    ready = {at for at in numeric if numbers.largest[at] <= last_whole(dtype)}
    large = sorted(at for at in numeric if numbers.largest[at] > last_whole(dtype))
    wide = {
        at: values
        for at, values in cells.as_columns(sheet, large).items()
        if values.dtype.kind in "if" and np.isfinite(values).all()
    }
    # All the rest is read again as text.
    text = cells.as_columns(sheet, sorted({*wanted.values()} - ready - wide.keys()), dtype=str)
    columns, unusable, features = {}, {}, iter(numbers.x.T)
    for name, at in wanted.items():
        values = numbers.y if name == goal else next(features)
        if at in ready:
            columns[name] = Column(values, ready=True)
            continue
        try:
            if at in wide:
                column = Column(wide[at])
            else:
                given, forced = text[at].tolist(), name in encoded
                most = len(given) if name == goal else FEW
                column = from_text(given, sheet.lines, sheet.decimal, categorical=forced, most=most)
            if name != goal or column.values.dtype.kind == "f":  # int64 targets stay int64
                _check_fits(column.values, dtype, sheet.lines)
            columns[name] = column
        except UnusableError as reason:
            unusable[name] = str(reason)
    return columns, unusable


def _check_fits(values: NDArray[Any], dtype: np.dtype[Any], lines: list[int]) -> None:
    if (changed := changed_by(dtype, values)).any():
        wider = "" if changed_by(np.dtype("float64"), values).any() else " (dtype='float64' can)"
        line = lines[changed.argmax()]
        raise UnusableError(f"has a number on line {line} that {dtype} cannot hold exactly{wider}")


def _check(
    columns: dict[str, Column],
    unusable: dict[str, str],
    goal: str,
    missing: str,
    lines: list[int],
) -> None:
    """Report every faulty column at once, with options that deal with them all."""
    gaps = {
        name: f"has no value in {empty.sum()} of its cells, first on line {lines[empty.argmax()]}"
        for name, column in columns.items()
        if (empty := column.empty).any()
        and (missing == "error" or (missing == "fill" and name == goal))
    }
    faults = [f"  {name!r} {fault}" for name, fault in (unusable | gaps).items()]
    if not faults:
        return
    if len(faults) > 12:
        faults[10:] = [f"  and {len(faults) - 10} more"]
    if to_drop := [name for name in unusable if name != goal]:
        faults.append(f"To leave out the columns that cannot be read, add drop={to_drop}.")
    if goal in gaps:
        faults.append("To leave out the rows with empty cells, pass missing='drop'.")
    elif gaps:
        faults.append(
            "For the empty cells, pass missing='fill' to put in the column's mean (for text, "
            "no category), or missing='drop' to leave out their rows."
        )
    raise ValueError("\n".join(["some columns cannot be used as they are.", *faults]))


def _assemble(
    numbers: NDArray[Any], columns: dict[str, Column], goal: str, missing: str, lines: NDArray[Any]
) -> Table:
    gone = np.zeros(len(lines), bool)
    if missing == "drop":
        gone = np.any([column.empty for column in columns.values()], axis=0)
        if gone.all():
            raise ValueError("every row has an empty cell; pass missing='fill', or drop= a column")
    kept = ~gone if gone.any() else slice(None)
    target = columns.pop(goal)
    categories = {name: column.labels for name, column in columns.items() if column.labels}
    if len(lines) * sum(map(len, categories.values())) > MAX_VALUES:
        raise ValueError(f"encoding would make over {MAX_VALUES:,} values; drop= the free text")
    features: list[str] = []
    widths = [len(column.labels or [name]) for name, column in columns.items()]
    x = numbers[kept].repeat(widths, axis=1) if categories else numbers[kept]
    for (name, column), width in zip(columns.items(), widths, strict=True):
        if not column.ready:
            x[:, len(features) : len(features) + width] = column.as_features(kept)
        features += [f"{name}={label}" for label in column.labels] if column.labels else [name]
    answers = target.values[kept]
    y = Tensor(answers, numbers.dtype if (answers % 1).any() else "int64")
    return Table(wrap(x), y, features, target.labels, categories, lines[gone].tolist())
