"""``load_csv``: a table of examples, as tensors."""

import csv
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minnn.data.columns import (
    FEW,
    Column,
    Text,
    UnusableError,
    are_row_numbers,
    check_fits,
    refuse_totals,
)
from minnn.data.recipe import (
    Key,
    Recipe,
    column_names,
    compare_with_earlier,
    follow,
    name_of,
    names_of,
)
from minnn.data.sheet import Sheet
from minnn.tensor import Tensor, wrap

MAX_VALUES = 2**30  # in the 0/1 features
BLOCK = 2048  # rows of x that are put together at a time, so that they stay in the cache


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
            names = column_names(sheet, given, target, theirs)
            goal = None if target is None else name_of(target, names)
            unwanted = names_of(drop, names)
            inputs = [name for name in names if name not in unwanted and name != goal]
            if goal in unwanted or not inputs:
                raise ValueError("drop= must leave the target and at least one other column")
            recipe = Recipe(names, goal, inputs, names_of(categorical, names), missing, kind)
            if theirs:
                follow(recipe, theirs)
            columns = _read_columns(sheet, recipe, named=bool(given), follows=bool(theirs))
        table = _assemble(columns, recipe, np.asarray(sheet.lines), model)
        if like is None:
            compare_with_earlier(Path(file.name).resolve(), recipe, named=bool(given))
        return table
    except UnicodeError:
        raise ValueError(
            f"load_csv: {path}: it is not {encoding} text. Pass encoding='cp1252' for Excel's "
            '"CSV" in Western languages, or \'utf-16\' for its "Unicode Text". Save a workbook as '
            '"CSV UTF-8", and unpack an archive'
        ) from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"load_csv: {path}: {error}") from None


def _read_columns(sheet: Sheet, recipe: Recipe, named: bool, follows: bool) -> dict[str, Column]:
    """The inputs and the target. One error reports every column that cannot be used."""
    position, goal = {name: at for at, name in enumerate(recipe.names)}, recipe.target
    wanted = {name: position[name] for name in [*recipe.inputs, goal] if name is not None}
    as_text = {position[name] for name in position.keys() & {*recipe.categorical, *recipe.labels}}
    cells = sheet.read(set(wanted.values()), as_text, recipe.dtype)
    refuse_totals(sheet, cells, as_text)
    unnamed = named and recipe.inputs[0] in ("column 0", "Unnamed: 0") and len(recipe.inputs) > 1
    if unnamed and not follows and are_row_numbers(cells[wanted[recipe.inputs[0]]]):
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
    x = np.empty((len(lines) - gone.sum(), len(recipe.features)), recipe.dtype)
    for start in range(0, len(x), BLOCK):
        rows = slice(start, start + BLOCK)
        parts = [c.as_features(rows, recipe.means.get(name, 0)) for name, c in inputs.items()]
        x[rows] = np.concatenate(parts, dtype=x.dtype).T
    y, classes = None, like.classes if like else None
    if recipe.target is not None:
        answers, classes = columns[recipe.target].values, columns[recipe.target].labels
        measured = like is not None and like.y is not None and like.y.dtype.kind == "f"
        y = Tensor(answers, x.dtype if measured or (answers % 1).any() else "int64")
    return Table(wrap(x), y, recipe.features, classes, categories, lines[gone].tolist(), recipe)


def _mean(values: NDArray[Any]) -> float:
    mean = values.mean(dtype=float)
    return float(
        np.nanmean(values, dtype=float) if np.isnan(mean) else mean
    )  # nanmean is far slower
