"""``load_csv``: a table of examples, as tensors."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from minnn.data.columns import Column, read_columns
from minnn.data.recipe import Key, Recipe, column_names, name_of, names_of
from minnn.data.sheet import Sheet
from minnn.paths import FileName, as_path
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
    path: FileName,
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
        with as_path(path).open(encoding=encoding) as file:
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
                recipe.follow(theirs)
            columns = read_columns(sheet, recipe, named=bool(given), follows=bool(theirs))
        table = _assemble(columns, recipe, np.asarray(sheet.lines), model)
        if like is None:
            recipe.compare_with_earlier(Path(file.name).resolve(), named=bool(given))
        return table
    except UnicodeError:
        raise ValueError(
            f"load_csv: {path}: it is not {encoding} text. Pass encoding='cp1252' for Excel's "
            '"CSV" in Western languages, or \'utf-16\' for its "Unicode Text". Save a workbook as '
            '"CSV UTF-8", and unpack an archive'
        ) from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"load_csv: {path}: {error}") from None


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
    mean = values.mean(dtype=float)  # nanmean is far slower, so it is only for gaps
    return float(np.nanmean(values, dtype=float) if np.isnan(mean) else mean)
