"""Which columns of a file become which features, and that a second file numbers them alike."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from minnn.data.sheet import Sheet, tidy

type Key = str | int  # a column's name or position


# For each set of input columns, the files that had it, and the numbers that each gave out.
_earlier: dict[frozenset[str], dict[Path, dict[str, int]]] = {}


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

    @property
    def features(self) -> list[str]:
        """A column of numbers is one feature, and a column of text has one for each label."""
        endings = {name: [f"={label}" for label in labels] for name, labels in self.labels.items()}
        return [name + ending for name in self.inputs for ending in endings.get(name, [""])]

    def follow(self, like: Recipe) -> None:
        """Take over the features of ``like``, if this file can supply them."""
        if self.target not in (None, like.target):
            raise ValueError(
                f"the target is {self.target!r}, but that of like= is {like.target!r}. "
                "Name the same column or, if this file lacks it, pass target=None"
            )
        if absent := [name for name in like.inputs if name not in self.inputs]:
            raise ValueError(
                f"like= needs the columns {absent[:10]}, which are absent or dropped. "
                f"This file begins with {self.names[:10]}; name its columns as in the other file"
            )
        if numeric := sorted(self.categorical & like.means.keys()):
            raise ValueError(
                f"like= has numbers in {numeric}; pass categorical= for that table too"
            )
        self.inputs, self.categorical = like.inputs, like.categorical
        self.labels, self.means = like.labels, like.means

    def compare_with_earlier(self, path: Path, named: bool) -> None:
        """Refuse a test file whose numbers would mean something else than its training file's."""
        classes = self.labels.get(self.target or "", [])
        numbers = {f"the class {label!r}": at for at, label in enumerate(classes)}
        for at, name in enumerate(self.features):
            if named or name not in self.means:  # without names, only labels relate two files
                numbers[f"the feature {name!r}"] = at
        files = _earlier.setdefault(frozenset(self.inputs), {})
        for other, theirs in list(files.items()):
            for what, number in numbers.items():
                if other != path and theirs.get(what, number) != number:
                    raise ValueError(
                        f"{what} would be number {number}, but is number {theirs[what]} in "
                        f"{other}, which has the same columns. Read the training file first, and "
                        "pass its table as like= for the other. If the files are unrelated, pass "
                        "like=False"
                    )
        files[path] = numbers


def column_names(
    sheet: Sheet, given: list[str] | None, target: Key | None, like: Recipe | None
) -> list[str]:
    """A name for every column, except the unnamed empty ones on the right."""
    names = list(given or [""] * sheet.width)
    while not names[-1] and sheet.is_empty(len(names) - 1):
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


def name_of(key: Key, names: list[str]) -> str:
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


def names_of(keys: Key | Iterable[Key], names: list[str]) -> set[str]:
    return {name_of(key, names) for key in ([keys] if isinstance(keys, str | int) else keys)}
