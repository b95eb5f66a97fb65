"""From a CSV file to its cells: the separator, the decimal mark, the header and the rows.

Pandas pads a short row, may cut a long one, and takes any first row for a header. So the layout is
settled here first, and pandas is left nothing to guess.
"""

import csv
import os
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice, pairwise, repeat
from typing import Any, TextIO

import numpy as np

from minnn.data.extras import require

SAMPLE = 30  # the rows from which the layout is judged
BLOCK = 2**17  # characters whose rows are checked at a time
MARKERS = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "NULL", "None", "?", "-"]  # of a missing number
NO_VALUE = {marker.lower() for marker in MARKERS}
NUMBER = {
    mark: re.compile(rf"[+-]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)
    for mark in ".,"
}
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Sheet:
    """An open file, whose rows all have the same number of cells."""

    def __init__(self, file: TextIO, skip: int, separator: str | None, decimal: str | None):
        self.file, self.start = file, skip + 1  # the line on which the rows begin
        top = list(islice(filter(str.strip, self._from_line(self.start)), SAMPLE))
        if hint := re.fullmatch(r"sep=([\t -~])\s*", "".join(top[:1])):  # Excel understands this
            self.start, separator = self.start + 1, separator or hint[1]
        self.separator = separator or _separator(top)
        self._padded = any(self.separator + " " in line for line in top)
        self.sample = {line: list(map(tidy, row)) for line, row in islice(self.rows(), SAMPLE)}
        if not self.sample:
            raise ValueError("it is empty")
        self.width = Counter(map(len, self.sample.values())).most_common(1)[0][0]
        if self.width == 1:
            raise ValueError("it has only one column; pass the separator, as in separator=':'")
        self.decimal = decimal or self._decimal_mark()

    def _from_line(self, start: int) -> TextIO:
        self.file.seek(0)
        if self.file.read(1) != "\ufeff":  # Excel begins a file with this byte-order mark
            self.file.seek(0)
        next(islice(self.file, start - 1, start - 1), None)
        return self.file

    def rows(self, start: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """The line number and the cells of each row that is not empty."""
        start = start or self.start
        for line, _, cells in self._split(self._from_line(start), start):
            if "".join(cells).strip():
                yield line, cells

    def _split(self, lines: Iterable[str], start: int) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's line, the next row's, and its cells. A quoted cell may have several lines."""
        reader, line = _reader(lines, self.separator, strict=True), start
        try:
            for cells in reader:
                if "\0" in "".join(cells):  # pandas would cut the cell short there
                    raise ValueError(
                        f"line {line} has a NUL; remove it, or pass the right encoding="
                    )
                yield line, start + reader.line_num, cells
                line = start + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"line {line} has a quote that does not end with its cell ({error}); "
                "close it or remove it"
            ) from None

    def _decimal_mark(self) -> str:
        # Semicolons are the separator of the countries that write 1.234,5. There, 1.234 may be
        # over a thousand, so we read on until a number such as 1,5 or 0.125 settles it.
        doubt = None
        for line, cells in self.rows() if self.separator == ";" else self.sample.items():
            for mark in filter("".join(cells).count, ".,"):
                for cell in (tidy(c) for c in cells if mark in c and is_number(tidy(c), mark)):
                    if not THOUSANDS.fullmatch(cell):
                        return mark
                    doubt = doubt or (
                        f"{cell!r} on line {line} may be a decimal or a whole number. "
                        f"Pass decimal={mark!r}, or save the file without thousands separators"
                    )
        if doubt and self.separator == ";":
            raise ValueError(doubt)
        return "."

    def take_header(self, header: bool | None, expected: Collection[object]) -> list[str] | None:
        """The columns' names, if the first row holds them. Afterwards only data is left."""
        (line, first), *below = self.sample.items()
        numbered = len(below) > 1 and _counts([cells[0] for _, cells in below])
        if numbered and len(first) == self.width - 1 and header is not False:
            first.insert(0, "")  # R's write.table has no cell above its row numbers
        for number, cells in self.sample.items():
            self._check_width(number, cells)
        if not (self._has_header(numbered, expected) if header is None else header):
            return None
        if not below:
            raise ValueError("it has a header but no rows")
        self.start = below[0][0]
        return self.sample.pop(line)

    def _has_header(self, numbered: bool, expected: Collection[object]) -> bool:
        """Whether the first row names the columns. A doubt is an error, never a guess."""
        first, *below = self.sample.values()
        name_like, value_like, labels = numbered and not first[0], False, []
        for at, top in enumerate(first):
            cells = [row[at] for row in below if row[at].lower() not in NO_VALUE]
            if top.lower() in NO_VALUE:
                continue
            if is_number(top, self.decimal) or top in cells:
                value_like = True
            elif any(is_number(cell, self.decimal) for cell in cells):
                name_like = True
            elif len(set(cells)) < len(cells):  # a few labels, of which data would have one
                labels.append(at)
        counts = _counts(first) and not any(map(_counts, below))  # positions, or years
        like_data = value_like and not (name_like or counts)
        if like_data and not any(self.occurs_once(first[at], at) for at in labels):
            return False
        if (name_like and not value_like) or any(name in expected for name in first):
            return True
        raise ValueError(
            f"line {min(self.sample)} ({', '.join(first[:6])}) may be a header or a row of data. "
            "Pass header=True or header=False"
        )

    def occurs_once(self, cell: str, column: int) -> bool:
        found = (
            line for line, cells in self.rows() if cell in map(tidy, cells[column : column + 1])
        )
        return len(list(islice(found, 2))) == 1

    def is_empty(self, column: int) -> bool:
        return not any("".join(cells[column : column + 1]).strip() for _, cells in self.rows())

    def _check_width(self, line: int, cells: list[str]) -> None:
        if len(cells) != self.width:
            start = min(number for number, row in self.sample.items() if len(row) == self.width)
            fix = f"If the table starts on line {start}, pass skip_lines={start - 1}; if not, m"
            raise ValueError(
                f"line {line} has {len(cells)} cells where most have {self.width}. "
                f"{fix if line < start else 'M'}end that line: delete it, add the missing cells, "
                f"or put quotes around a cell that holds a {self.separator!r}"
            )

    def _check_rows(self) -> None:
        """Note the line of every row, and the empty rows' positions among all the rows."""
        self.lines, self._empty = array("q"), list[int]()
        file, end = self._from_line(self.start), self.start
        while block := file.readlines(BLOCK):
            start, end, text = end, end + len(block), "".join(block)
            self._padded |= '"' in text and ' "' in text  # a space must not hide a quote
            if self._is_regular(block, text):
                self.lines.frombytes(np.arange(start, end).tobytes())
                continue
            for line, following, cells in self._split(chain(block, file), start):
                if "".join(cells).strip():
                    self._check_width(line, cells)
                    self.lines.append(line)
                else:
                    self._empty.append(len(self.lines) + len(self._empty))
                if following >= end:
                    end = following
                    break
        self._newlines = file.newlines

    def _is_regular(self, lines: list[str], text: str) -> bool:
        """Whether the punctuation alone shows that each line is a row. Splitting is far slower."""
        usual = self.separator.encode() * (self.width - 1) + b"\n"
        punctuation = text.encode().translate(None, bytes(set(range(256)) - {*usual, *b'"\0'}))
        return (
            self.separator != " "  # a run of spaces is one separator
            and punctuation.replace(b'""', b"") == usual * len(lines)
            and all(map(str.lstrip, lines, repeat(self.separator + ' \t"\xa0\n')))  # none is empty
        )

    def read(self, wanted: set[int], as_text: set[int], dtype: np.dtype[Any]) -> dict[int, Any]:
        """The wanted columns, and any others that hold numbers, by position.

        Numbers come as a float array with NaN in the gaps, and text as a pandas Categorical.
        """
        self._check_rows()
        self.last = list(map(tidy, next(self.rows(self.lines[-1]))[1]))
        types: dict[int, Any] = dict.fromkeys(wanted, "category")
        for at, cells in enumerate(zip(*self.sample.values(), self.last, strict=True)):
            filled = [cell for cell in set(cells) if cell.lower() not in NO_VALUE]
            if filled and at not in as_text and all(is_number(c, self.decimal) for c in filled):
                # Short numbers, such as pixels, save memory. Long ones must be checked in float64.
                types[at] = dtype if max(map(len, filled)) < 6 else np.dtype(float)
        try:
            columns = self._parse(types)
        except ValueError:  # Further down is a cell that is no number. As text, it can be named.
            return self._parse(dict.fromkeys(wanted, object))
        spoilt = {at: object for at in wanted if _needs_its_text(columns[at])}
        return columns | self._parse(spoilt) if spoilt else columns

    @np.errstate(over="ignore")  # an infinity is reported with its line
    def _parse(self, types: dict[int, Any]) -> dict[int, Any]:
        numeric = {at for at, kind in types.items() if isinstance(kind, np.dtype)}
        # Pandas parses on every core if it is given a path, and only numbers below plain lines.
        above = islice(self._from_line(1), self.start - 1)
        quick = len(numeric) == self.width and not any(line.count('"') % 2 for line in above)
        quick = quick and not self._empty and self._newlines in ("\n", "\r\n")
        frame = require("pandas", "load_csv").read_csv(
            os.path.abspath(self.file.name) if quick else self._from_line(self.start),
            encoding=self.file.encoding,
            compression=None,
            sep=r"\s+" if self.separator == " " else self.separator,
            skipinitialspace=self._padded,  # it costs a third more
            decimal=self.decimal,
            header=None,
            skiprows=self.start - 1 if quick else self._empty,
            usecols=None if quick else sorted(types),
            dtype=types,
            na_values=dict.fromkeys(numeric, (*MARKERS, *NO_VALUE)),
            keep_default_na=False,
        )
        return {
            at: frame[at].to_numpy() if at in numeric else frame[at].astype("category").array
            for at in types
        }


def _needs_its_text(cells: Any) -> bool:
    """Whether pandas has made numbers of labels, such as 007 or TRUE, or has lost digits."""
    if isinstance(cells, np.ndarray):
        return bool((np.abs(cells) >= 2 ** (np.finfo(cells.dtype).nmant + 1)).any())
    return bool(cells.categories.dtype.kind != "O")


def tidy(cell: str) -> str:
    """The cell without the spaces around it, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", cell.strip())


def is_number(cell: str, decimal: str) -> bool:
    return NUMBER[decimal].fullmatch(cell) is not None


def _counts(cells: list[str]) -> bool:
    """Whether the whole numbers among the cells rise evenly."""
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    steps = {after - before for before, after in pairwise(numbers)}
    return cells == ["0", "1"] or (len(numbers) > 2 and len(steps) == 1 and min(steps) > 0)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":  # then tabs separate too, and spaces around a line mean nothing
        lines = (line.replace("\t", " ").strip(" \n") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into equally many cells."""

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in _reader(lines, separator) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max("\t;,|", key=agreement)  # a comma may be a decimal mark, so it loses to \t and ;
    aligned = best == "\t" and any("  " in line for line in lines)  # with a tab here and there
    needed = agreement(best) if aligned else 2 * agreement(best) + 1  # any text may have spaces
    return " " if agreement(" ") >= needed else best
