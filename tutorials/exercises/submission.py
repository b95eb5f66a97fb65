"""Find the answers in what a student handed in: Python files, notebooks, and zips of those.

A zip is read in memory, so no name inside it ever becomes a path on the disk.
"""

import ast
import io
import json
import re
import textwrap
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

MOST_MEGABYTES = 200  # for each student, counted after unpacking
MOST_FILES = 20_000
MOST_CODE = 10**6
MOST_ZIPS_DEEP = 3

#: Where a notebook's program notes the cells that failed, in the folder in which it runs.
CELL_LOG = "cells.txt"
CELL = """\
try:
{code}
except Exception as error:
    with open({log!r}, "a", encoding="utf-8", errors="replace") as log:
        print(f"Code cell {number} of the notebook failed: {{error!r}}", file=log)
"""
EXERCISE = re.compile(r"(?<![a-z0-9])(?<!test_)ex(?:ercise)?[ _-]?0?(\d+[a-z])(?![a-z0-9])")


class Submission:
    """One student's programs by their paths, and what could not be read."""

    def __init__(self, paths: list[Path]) -> None:
        self.programs: dict[str, bytes] = {}
        self.defined: dict[str, set[str]] = {}  # the functions and classes of each notebook
        self.faults: list[str] = []
        self.bytes_left, self.files_left = MOST_MEGABYTES * 10**6, MOST_FILES
        for top in paths:
            for path in filter(Path.is_file, [top, *sorted(top.rglob("*"))]):
                self._add(path.relative_to(top.parent).as_posix(), partial(path.open, "rb"), 0)

    def answers(self, name: str, blank: str) -> dict[str, bytes]:
        """The different versions of one exercise, given its file's name and its text as handed out.

        The first of these that exists counts: a Python file that is named for the exercise, such a
        notebook, a notebook that defines all that it asks for, a file that is still as handed out.
        """
        named = [path for path in self.programs if _label(path) == _label(name)]
        changed = [path for path in named if _plain(self.programs[path]) != _plain(blank)]
        scripts = [path for path in changed if path not in self.defined]
        asked = _defined(ast.parse(blank).body)
        fitting = [
            path for path in self.defined if not _label(path) and asked <= self.defined[path]
        ]
        paths = scripts or changed or fitting or named
        versions = {_plain(self.programs[path]): path for path in paths}
        return {path: self.programs[path] for path in versions.values()}

    def _add(self, path: str, opener: Callable[[], IO[bytes]], depth: int) -> None:
        parts = PurePosixPath(path.replace("\\", "/").lower()).parts
        if any(re.match(r"\.\w|__macosx$|site-packages$", part) for part in parts):
            return  # Jupyter's checkpoints, a Mac's shadow files, a virtual environment
        kind = PurePosixPath(parts[-1].removesuffix(".txt")).suffix
        try:
            if kind == ".zip":
                self._add_zip(path, self._read(opener), depth + 1)
            elif kind == ".ipynb":
                self._add_notebook(path, self._read(opener))
            elif kind == ".py" and _label(path):
                program = self._read(opener)
                _check_size(len(program))
                self.programs[path] = program
            elif kind in (".rar", ".7z", ".tar", ".gz", ".tgz") or (
                _label(path) and kind != ".pyc"
            ):
                raise ValueError("hand in .py files, notebooks, or a zip of those")
        except Exception as error:  # a damaged file can raise anything, and grading must go on
            self.faults.append(f"{path} cannot be read: {error}")

    def _read(self, opener: Callable[[], IO[bytes]]) -> bytes:
        """A zip may lie about its sizes, so count the bytes that really come out."""
        with opener() as file:
            content = file.read(self.bytes_left + 1)
        too_much = len(content) > self.bytes_left
        self.bytes_left = max(0, self.bytes_left - len(content))
        if too_much:
            raise ValueError(f"the limit is {MOST_MEGABYTES} MB in all; hand in only the exercises")
        return content

    def _add_zip(self, path: str, content: bytes, depth: int) -> None:
        if depth > MOST_ZIPS_DEEP:
            raise ValueError(f"the limit is {MOST_ZIPS_DEEP} zips inside each other")
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            if len(entries) > self.files_left:
                raise ValueError(f"the limit is {MOST_FILES:,} files; hand in only the exercises")
            self.files_left -= len(entries)
            # The other methods unpack a whole block at once, however large it turns out.
            if {e.compress_type for e in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
                raise ValueError("zip it again with the usual method, Deflate")
            for entry in entries:
                self._add(f"{path}/{entry.filename}", partial(archive.open, entry), depth)

    def _add_notebook(self, path: str, content: bytes) -> None:
        """Its cells run in order. One that fails does not stop the others, as in Jupyter."""
        try:
            cells = json.loads(content)["cells"]
            sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"it is damaged ({error}); save it again from Jupyter") from None
        _check_size(sum(map(len, sources)))
        program = ""
        for number, source in enumerate(sources, 1):
            if written := re.match(r"\s*%%writefile +(.+)\n", source):
                if _label(written[1]):
                    self.programs[f"{path}/{written[1]}"] = source[written.end() :].encode()
            elif code := _python(source):
                program += CELL.format(
                    code=textwrap.indent(code, "    "), number=number, log=CELL_LOG
                )
        if program:
            self.defined[path] = _defined(
                [s for cell in ast.parse(program).body for s in cell.body]
            )
            self.programs[path] = program.encode()


def _check_size(code: int) -> None:
    if code > MOST_CODE:
        raise ValueError(f"the limit is {MOST_CODE:,} characters of code in one file")


def _label(path: str) -> str | None:
    """Which exercise a file is named for: ``"1a"`` for ``Copy of Ex1a_top_k (1).py``."""
    found = EXERCISE.findall(re.split(r"[/\\]", path.lower())[-1])
    return found[0] if len(set(found)) == 1 else None


def _python(cell: str) -> str:
    """A cell as plain Python, without Jupyter's own lines, such as ``%time`` and ``!pip``."""
    for source in (cell, re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", cell)):
        try:
            tree = ast.parse(textwrap.dedent(source))
            compile(tree, "cell", "exec")  # some faults, such as a stray return, show only here
        except SyntaxError as error:
            fault = error
        else:  # a __future__ import may stand only at the top of a file, and none is needed
            return ast.unparse([s for s in tree.body if getattr(s, "module", "") != "__future__"])
    return f"raise SyntaxError({str(fault)!r})"


def _plain(code: str | bytes) -> str | bytes:
    """A form in which two programs are equal if they differ only in comments and layout."""
    try:
        return ast.dump(ast.parse(code))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return code


def _defined(statements: list[ast.stmt]) -> set[str]:
    return {each.name for each in statements if isinstance(each, ast.FunctionDef | ast.ClassDef)}
