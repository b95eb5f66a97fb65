"""``load_csv``: a table of examples, as tensors."""

import csv
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minnn.data.columns import FEW, Column, Text, UnusableError, check_fits
from minnn.data.sheet import Sheet, is_number, tidy
from minnn.tensor import Tensor, wrap

type Key = str | int  # a column's name or position
MAX_VALUES = 2**30  # in the 0/1 features
BLOCK = 2048  # rows of x that are put together at a time, so that they stay in the cache


@dataclass
class Recipe:
    """How a file becomes a table. ``like=`` follows it for another file."""

    names: list[str]  # of all the file's columns
    target: str | None
    inputs: list[str]  # the columns that become features
    categorical: set[str]
    missing: str
    dtype: np.dtype[Any]
    labels: dict[str, list[str]] = field(default_factory=dict)  # of each text column
    means: dict[str, float] = field(default_factory=dict)  # of each input that holds numbers


@dataclass(frozen=True)
class Table:
    """A CSV file's rows, in the file's order."""

    x: Tensor  #: (rows, features), not scaled.
    y: Tensor | None  #: (rows,): positions in ``classes``, or numbers. None without a target.
    features: list[str]  #: The name of each column of ``x``.
    classes: list[str] | None  #: The target's labels, or None if it holds numbers.
    categories: dict[str, list[str]]  #: Each text column's values; each value has a 0/1 feature.
    dropped_lines: list[int]  #: The lines of the file that ``missing="drop"`` left out.
    _recipe: Recipe = field(repr=False)


def load_csv(
    path: str | os.PathLike[str],
    target: Key | None,
    *,
    like: Table | Literal[False] | None = None,
    drop: Key | Iterable[Key] = (),
    categorical: Key | Iterable[Key] = (),
    missing: Literal["error", "fill", "drop"] | None = None,
    dtype: DTypeLike | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    separator: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read a table whose column ``target``, a name or a position, is what a model should predict.

    The columns in ``drop`` are left out, and those in ``categorical`` are encoded whatever they
    hold. An empty cell is an error unless ``missing`` is ``"fill"`` (with the column's mean) or
    ``"drop"`` (its row). ``dtype`` is float32 unless you ask for float64. ``header``, ``separator``
    and ``decimal`` are found from the file; where it leaves a doubt, the error says what to pass.

    Read a test file with ``like=`` the training table, and with ``target=None`` if it has no
    target. It then has that table's features, class numbers and dtype, and if that table's gaps
    were filled, the same means fill its own. ``like=False`` says that it is unrelated to any other.
    """
    model = like if isinstance(like, Table) else None
    theirs = model._recipe if model else None
    missing = missing or ("fill" if theirs and theirs.missing == "fill" else "error")
    kind = np.dtype(dtype or (theirs.dtype if theirs else "float32"))
    one_byte = separator is None or len(separator.encode()) == 1
    for option, value, valid, expected in [
        ("like", like, model or like is None or like is False, "a table from load_csv, or False"),
        ("missing", missing, missing in ("error", "fill", "drop"), "'error', 'fill' or 'drop'"),
        ("dtype", kind.name, kind in (np.float32, np.float64), "'float32' or 'float64'"),
        ("header", header, isinstance(header, bool | None), "True or False"),  # pandas' 0 is True
        ("skip_lines", skip_lines, isinstance(skip_lines, int) and skip_lines >= 0, "0 or more"),
        ("separator", separator, one_byte, "one ASCII character"),
        ("decimal", decimal, decimal in (None, ".", ","), "'.' or ','"),
    ]:
        if not valid:
            raise ValueError(f"load_csv: {option} must be {expected}, got {value!r}")
    try:
        with Path(path).expanduser().open(encoding=encoding) as file:
            sheet = Sheet(file, skip_lines, separator, decimal)
            given = sheet.take_header(header, [target, *(theirs.names if theirs else [])])
            names = _names(sheet, given, target, theirs)
            goal = None if target is None else _name_of(target, names)
            unwanted = _names_of(drop, names)
            inputs = [name for name in names if name not in unwanted and name != goal]
            if goal in unwanted or not inputs:
                raise ValueError("drop= must leave the target and at least one other column")
            recipe = Recipe(names, goal, inputs, _names_of(categorical, names), missing, kind)
            if theirs:
                _follow(recipe, theirs)
            columns = _read_columns(sheet, recipe, named=bool(given), follows=bool(theirs))
        table = _assemble(columns, recipe, np.asarray(sheet.lines), model)
        if like is None:
            _compare_with_earlier(Path(path).expanduser().resolve(), table, named=bool(given))
        return table
    except UnicodeError:
        raise ValueError(
            f"load_csv: {path}: it is not {encoding} text. Pass encoding='cp1252' for Excel's "
            '"CSV" in Western languages, or \'utf-16\' for its "Unicode Text". Save a workbook as '
            '"CSV UTF-8", and unpack an archive'
        ) from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"load_csv: {path}: {error}") from None


def _names(
    sheet: Sheet, given: list[str] | None, target: Key | None, like: Recipe | None
) -> list[str]:
    """A name for every column, except the unnamed empty ones on the right."""
    names = list(given or [""] * sheet.width)
    while not names[-1] and not any(
        any(row[len(names) - 1 : len(names)]) for _, row in sheet.rows()
    ):
        names.pop()
    if like and not given:
        without_target = [name for name in like.names if name != like.target]
        for same in [like.names] if target is not None else [without_target, like.names]:
            if len(names) <= len(same) <= sheet.width:
                return same
        raise ValueError(
            f"it has no header and {len(names)} columns, but the file of like= had "
            f"{len(like.names)}. Give it the same columns; without the target, pass target=None"
        )
    if len(names) < sheet.width and not given and isinstance(target, int) and target < 0:
        raise ValueError(
            f"its last column is empty, so target={target} is in doubt: the labels may be "
            f"missing. If the lines merely end with a {sheet.separator!r}, count from the "
            f"left: target={len(names) + target}"
        )
    names = [name or f"column {at}" for at, name in enumerate(names)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"{count} columns are named {name!r}. Rename them, or do without names: "
            f"header=False, skip_lines={sheet.start - 1}"
        )
    return names


def _name_of(key: Key, names: list[str]) -> str:
    if isinstance(key, str) and tidy(key) in names:
        return tidy(key)
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return names[key]
    listed = ", ".join(map(repr, names if len(names) <= 20 else [*names[:10], "...", *names[-5:]]))
    raise ValueError(
        f"there is no column {key!r}. Pass a position from 0 to {len(names) - 1} (-1 is the last) "
        f"or one of {listed}; for a file without a target, pass target=None. If the names are on a "
        "line that was taken for data, pass header=True and, for any title above them, skip_lines="
    )


def _names_of(keys: Key | Iterable[Key], names: list[str]) -> set[str]:
    return {_name_of(key, names) for key in ([keys] if isinstance(keys, str | int) else keys)}


def _follow(recipe: Recipe, like: Recipe) -> None:
    """Take over the features of ``like``, if this file can supply them."""
    if recipe.target not in (None, like.target):
        raise ValueError(
            f"the target is {recipe.target!r}, but that of like= is {like.target!r}. "
            "Name the same column or, if this file lacks it, pass target=None"
        )
    if absent := [name for name in like.inputs if name not in recipe.inputs]:
        raise ValueError(
            f"like= needs the columns {absent[:10]}, which are absent or dropped. "
            f"This file begins with {recipe.names[:10]}; name its columns as in the other file"
        )
    if numeric := sorted(recipe.categorical & like.means.keys()):
        raise ValueError(f"like= has numbers in {numeric}; pass categorical= for that table too")
    recipe.inputs, recipe.categorical = like.inputs, like.categorical
    recipe.labels, recipe.means = like.labels, like.means


def _read_columns(sheet: Sheet, recipe: Recipe, named: bool, follows: bool) -> dict[str, Column]:
    """The inputs and the target. One error reports every column that cannot be used."""
    position, goal = {name: at for at, name in enumerate(recipe.names)}, recipe.target
    wanted = {name: position[name] for name in [*recipe.inputs, goal] if name is not None}
    as_text = {position[name] for name in position.keys() & {*recipe.categorical, *recipe.labels}}
    cells = sheet.read(set(wanted.values()), as_text)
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
                check_fits(column.values, recipe.dtype, sheet.lines)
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


def _assemble(
    columns: dict[str, Column], recipe: Recipe, lines: NDArray[Any], like: Table | None
) -> Table:
    gone = np.zeros(len(lines), bool)
    if recipe.missing == "drop":
        gone = np.any([column.gaps for column in columns.values()], axis=0)
        if gone.all():
            raise ValueError("every row has an empty cell; pass missing='fill', or drop= a column")
        columns = {name: Column(c.values[~gone], c.labels) for name, c in columns.items()}
    inputs = {name: columns[name] for name in recipe.inputs}
    if not like:
        recipe.labels = {name: column.labels for name, column in columns.items() if column.labels}
        recipe.means = {name: _mean(c.values) for name, c in inputs.items() if not c.labels}
    categories = {name: column.labels for name, column in inputs.items() if column.labels}
    if len(lines) * sum(map(len, categories.values())) > MAX_VALUES:
        raise ValueError(f"encoding would make over {MAX_VALUES:,} values; drop= the free text")
    features: list[str] = []
    for name in inputs:
        features += [f"{name}={c}" for c in categories[name]] if name in categories else [name]
    x = np.empty((len(lines) - gone.sum(), len(features)), recipe.dtype)
    for start in range(0, len(x), BLOCK):
        rows = slice(start, start + BLOCK)
        parts = [c.as_features(rows, recipe.means.get(name, 0)) for name, c in inputs.items()]
        x[rows] = np.concatenate(parts, dtype=x.dtype).T
    y, classes = None, like.classes if like else None
    if recipe.target is not None:
        answers, classes = columns[recipe.target].values, columns[recipe.target].labels
        measured = like is not None and like.y is not None and like.y.dtype.kind == "f"
        y = Tensor(answers, x.dtype if measured or (answers % 1).any() else "int64")
    return Table(wrap(x), y, features, classes, categories, lines[gone].tolist(), recipe)


def _mean(values: NDArray[Any]) -> float:
    mean = values.mean()
    return float(np.nanmean(values) if np.isnan(mean) else mean)  # nanmean is far slower


# For each set of input columns, the files that had it, and the numbers that each gave out.
_earlier: dict[frozenset[str], dict[Path, dict[str, int]]] = {}


def _compare_with_earlier(path: Path, table: Table, named: bool) -> None:
    """Refuse a test file whose numbers would mean something else than its training file's."""
    inputs = table._recipe.inputs
    numbers = {f"the class {label!r}": at for at, label in enumerate(table.classes or [])}
    for at, name in enumerate(table.features):
        if named or name not in inputs:  # without a header, only labels show that files are related
            numbers[f"the feature {name!r}"] = at
    files = _earlier.setdefault(frozenset(inputs), {})
    for other, theirs in list(files.items()):
        for what, number in numbers.items():
            if other != path and theirs.get(what, number) != number:
                raise ValueError(
                    f"{what} would be number {number}, but is number {theirs[what]} in {other}, "
                    "which has the same columns. Read the training file first, and pass its table "
                    "as like= for the other. If the files are unrelated, pass like=False"
                )
    files[path] = numbers
