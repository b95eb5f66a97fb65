"""The layout of a CSV file: its separator, its rows, its decimal mark and its header.

Pandas pads a short row, turns a long one's first cell into an index, and takes any first row for a
header. So the layout is settled here, and pandas is handed rows that it cannot misread.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import compress, pairwise
from typing import Any

SAMPLE = 30  # the rows from which the layout is judged
NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}  # where a number belongs
NUMBER = {
    mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)
    for mark in ".,"
}
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Sheet:
    """The rows of a table, as text, all with the same number of cells."""

    def __init__(self, lines: list[str], skip: int, separator: str | None, decimal: str | None):
        if hint := re.fullmatch(r"sep=([\t -~])\s*", "".join(lines[skip : skip + 1])):  # Excel's
            skip, separator = skip + 1, separator or hint[1]
        self.separator = separator or _separator(lines[skip : skip + SAMPLE])
        self.rows = lines[skip:]
        self.lines = list(range(skip + 1, len(lines) + 1))  # where each row starts in the file
        self.unused_columns = 0  # empty ones on the right, which have been cut off
        self._gather()
        self.sample = [self.cells(row) for row in self.rows[:SAMPLE]]
        self.decimal = decimal or self._decimal_mark()

    def cells(self, row: str) -> list[str]:
        return [cell.strip() for cell in next(_reader([row], self.separator))]

    def _gather(self) -> None:
        """Make the lines into rows: none blank, none split by a quoted line break, all as wide."""
        rows, separator = self.rows, self.separator
        widths = [row.count(separator) + 1 for row in rows]
        for at in [at for at, row in enumerate(rows) if '"' in row]:
            if rows[at]:  # unless it has just been joined to the line before it
                widths[at] = self._join_quoted(at)
        blank = re.compile(rf'[\s"{re.escape(separator)}]*')
        filled = [match is None for match in map(blank.fullmatch, rows)]
        self.rows, self.lines = list(compress(rows, filled)), list(compress(self.lines, filled))
        if not self.rows:
            raise ValueError("it is empty")
        self._check_widths(list(compress(widths, filled)))
        while all(row.rstrip(" \n").endswith(separator) for row in self.rows):
            self.rows = [row.rstrip(" \n")[:-1] + "\n" for row in self.rows]
            self.unused_columns += 1

    def _join_quoted(self, at: int) -> int:
        """Quotes may hide separators and line breaks. Gather the row here, and return its width."""
        following = map(self.rows.__getitem__, range(at, len(self.rows)))
        reader = _reader(following, self.separator, strict=True)
        try:
            width, span = len(next(reader)), reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"line {self.lines[at]} has a quote that does not end with its cell ({error}); "
                "close it or remove it"
            ) from None
        self.rows[at : at + span] = ["".join(self.rows[at : at + span])] + [""] * (span - 1)
        return width

    def _check_widths(self, widths: list[int]) -> None:
        usual, count = Counter(widths).most_common(1)[0]
        if count < len(widths):
            odd = next(at for at, width in enumerate(widths) if width != usual)
            line, start = self.lines[odd], self.lines[widths.index(usual)]
            fix = f"If the table starts on line {start}, pass skip_lines={start - 1}; if not, m"
            raise ValueError(
                f"line {line} has {widths[odd]} cells where most have {usual}. "
                f"{fix if line < start else 'M'}end that line: add the missing cells, or "
                f"put quotes around a cell that holds a {self.separator!r}"
            )
        if usual == 1:
            raise ValueError("it has only one column; pass the separator, as in separator='|'")

    def _decimal_mark(self) -> str:
        cells = {cell for row in self.sample for cell in row}
        marked = [(mark, c) for mark in ".," for c in cells if mark in c and is_number(c, mark)]
        # 1,234 and 1.234 may be over a thousand; 1,5 and 0.125 cannot be.
        if certain := [mark for mark, cell in marked if not THOUSANDS.fullmatch(cell)]:
            return certain[0]
        if marked and self.separator == ";":  # the separator of countries that write 1.234,5
            mark, cell = min(marked)
            raise ValueError(
                f"{cell!r} may be a decimal or a whole number. Pass decimal={mark!r}, "
                "or save the file without thousands separators"
            )
        return "."

    def has_header(self, target: str | int) -> bool:
        """Whether the first row names the columns. A doubt is an error, never a guess."""
        first, *below = self.sample
        name_like = value_like = stray = False
        for position, top in enumerate(first):
            cells = [row[position] for row in below if row[position].lower() not in NO_VALUE]
            if top.lower() in NO_VALUE:
                continue
            if is_number(top, self.decimal) or top in cells:
                value_like = True
            elif any(is_number(cell, self.decimal) for cell in cells):
                name_like = True
            elif len(set(cells)) < len(cells):  # a few labels, of which this must be one
                again = (self.cells(row)[position] for row in self.rows[1:] if top in row)
                stray = stray or top not in again
        counts = self._counts(first) and not any(map(self._counts, below))
        if value_like and not (name_like or stray or counts):
            return False
        if (name_like and not value_like) or target in first:
            return True
        raise ValueError(
            f"line {self.lines[0]} ({', '.join(first[:6])}) may be a header or a row of data. "
            "Pass header=True or header=False"
        )

    def _counts(self, row: list[str]) -> bool:
        """Whether the numbers rise evenly, as in a header of positions or years."""
        numbers = [int(cell) for cell in row if cell.isdecimal()]
        steps = {after - before for before, after in pairwise(numbers)}
        return row == ["0", "1"] or (len(numbers) > 2 and len(steps) == 1 and min(steps) > 0)


def is_number(cell: str, decimal: str) -> bool:
    return NUMBER[decimal].fullmatch(cell) is not None


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines alike. The comma loses a tie: it may be a decimal mark."""

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in _reader(lines, separator) if len(row) > 1)
        return max(widths.values(), default=0)

    return max("\t;,", key=agreement)
