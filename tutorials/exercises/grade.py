"""Grade a folder that holds one folder for each student.

Each answer is copied beside fresh checks and run in a process of its own. So nothing else that a
student hands in is used, and a crash or an endless loop costs that one exercise. It is no sandbox:
students' code runs with your rights.
"""

import argparse
import csv
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from handout import copy_checks, solutions


class Result(NamedTuple):
    score: float  # the share of the exercise's checks that passed
    remark: str
    details: str = ""


def grade(student: Path, name: str, seconds: float) -> Result:
    """Find one exercise in a student's folder, at any depth, and check it."""
    try:
        copies = {path.read_bytes() for path in student.rglob(name)}
    except OSError as error:
        return Result(0, "cannot be read", str(error))
    if not copies:
        return Result(0, "missing", f"There is no file named {name}.")
    if len(copies) > 1:
        return Result(0, "several versions", f"Keep only one file named {name}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        copy_checks(folder)
        (folder / name).write_bytes(copies.pop())
        return run_checks(folder, name, seconds)


def run_checks(folder: Path, name: str, seconds: float) -> Result:
    # With -s, what an endless loop prints is thrown away instead of filling the disk.
    command = [sys.executable, "-m", "pytest", "-s", "--junitxml=report.xml", f"checks/test_{name}"]
    nowhere = subprocess.DEVNULL
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTEST_ADDOPTS": ""}
    try:
        finished = subprocess.run(
            command, cwd=folder, env=environment, timeout=seconds,
            stdin=nowhere, stdout=nowhere, stderr=nowhere,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return Result(0, "timed out", f"The checks were stopped after {seconds:g} seconds.")
    if finished.returncode not in (0, 1) or not (folder / "report.xml").exists():
        return Result(0, "crashed", "Python stopped before the checks had finished.")
    checks = list(ElementTree.parse(folder / "report.xml").iter("testcase"))
    faults = {
        check.get("name"): outcome.get("message")
        for check in checks
        for outcome in check
        if outcome.tag in ("failure", "error", "skipped")
    }
    passed = len(checks) - len(faults)
    details = "\n".join(f"{check}: {message}" for check, message in faults.items())
    return Result(passed / len(checks), f"{passed} of {len(checks)} checks", details)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def cell(name: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula, number or date."""
    months = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    value = re.fullmatch(rf"true|false|({months})[a-z]*[\W\d]*\d", name, re.IGNORECASE)
    return printable(name if name[0].isalpha() and not value else f"'{name}")


def write_feedback(folder: Path, results: dict[str, Result]) -> None:
    lines = []
    for name, result in results.items():
        lines.append(f"{name}: {result.remark}")
        lines += [f"    {printable(line)}" for line in result.details.splitlines()]
    folder.mkdir(parents=True)
    (folder / "feedback.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description="Grade a folder with one folder for each student.")
    parser.add_argument("submissions", type=Path)
    parser.add_argument("results", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--only", nargs="+", default=[""], help="such as: 3 4 5a")
    parser.add_argument("--seconds", type=float, default=60, help="the limit for each exercise")
    options = parser.parse_args()

    names = [path.name for path in solutions()]
    for start in options.only:
        if not any(name.startswith(f"ex{start}") for name in names):
            parser.error(f"--only: there is no exercise {start!r}; write it like 3 or 3a")
    names = [name for name in names if name[2:].startswith(tuple(options.only))]
    if options.results.exists():
        parser.error(f"{options.results} exists: name a new folder, so that no grades are lost")
    entries = [
        path
        for path in sorted(options.submissions.glob("*"))
        if not path.name.startswith((".", "__"))  # such as .git and __MACOSX
    ]
    if not any(path.is_dir() for path in entries):
        parser.error(f"{options.submissions} should hold one folder for each student")
    import pytest  # noqa: F401  # without either of these, everyone would get 0

    import minnn  # noqa: F401

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    options.results.mkdir(parents=True)
    # Excel needs the byte-order mark to read names as UTF-8.
    with (options.results / "grades.csv").open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(["student", *(name.partition("_")[0] for name in names), "total"])
        for student in entries:
            if not student.is_dir():
                print(f"{printable(student.name)}: not graded, as it is no folder; unpack it")
                continue
            results = {name: grade(student, name, options.seconds) for name in names}
            scores = [round(result.score, 2) for result in results.values()]
            table.writerow([cell(student.name), *scores, round(sum(scores), 2)])
            write_feedback(options.results / "students" / student.name, results)
            print(f"{printable(student.name)}: {sum(scores):.2f} of {len(names)}", flush=True)


if __name__ == "__main__":
    main()
