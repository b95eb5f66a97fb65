"""Grade a folder that holds one folder, zip or notebook for each student.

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

from handout import HERE, blank, copy_checks, solutions
from submission import CELL_LOG, Submission


class Result(NamedTuple):
    score: float  # the fraction of the exercise's checks that passed
    remark: str
    details: str = ""


def grade(submission: Submission, name: str, seconds: float) -> Result:
    """Find one exercise in a student's work, and check it."""
    answers = submission.answers(name, blank((HERE / "solutions" / name).read_text("utf-8")))
    if not answers:
        return Result(0, "missing", f"There is no file named like {name}, and no notebook with it.")
    if len(answers) > 1:
        return Result(0, "several versions", f"Keep only one of {', '.join(answers)}.")
    [(path, code)] = answers.items()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        copy_checks(folder)
        (folder / name).write_bytes(code)
        score, remark, details = run_checks(folder, name, seconds)
        if score < 1 and (folder / CELL_LOG).exists():
            details = (folder / CELL_LOG).read_text("utf-8") + details
        return Result(score, f"{remark}, in {path}", details)


def students(folder: Path) -> dict[str, list[Path]]:
    """Each student's name, with what they handed in: perhaps a zip, and the folder made from it."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*")):
        if path.name.startswith((".", "__")):  # such as .git and __MACOSX
            continue
        if path.is_dir() or path.suffix.lower() in (".zip", ".ipynb"):
            found.setdefault(path.name if path.is_dir() else path.stem, []).append(path)
        else:
            print(f"{printable(path.name)}: not graded; put it in a folder with the student's name")
    return found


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


def write_feedback(folder: Path, faults: list[str], results: dict[str, Result]) -> None:
    lines = [printable(fault) for fault in faults]
    for name, result in results.items():
        lines.append(printable(f"{name}: {result.remark}"))
        lines += [f"    {printable(line)}" for line in result.details.splitlines()]
    folder.mkdir(parents=True)
    (folder / "feedback.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description="Grade a folder with each student's work in it.")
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
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if not (handed_in := students(options.submissions)):
        parser.error(
            f"{options.submissions} should hold a folder, zip or notebook for each student"
        )
    import pytest  # noqa: F401  # without either of these, everyone would get 0

    import minnn  # noqa: F401

    options.results.mkdir(parents=True)
    # Excel needs the byte-order mark to read names as UTF-8.
    with (options.results / "grades.csv").open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(["student", *(name.partition("_")[0] for name in names), "total"])
        for student, paths in handed_in.items():
            submission = Submission(paths)
            for fault in submission.faults[:10]:
                print(printable(fault))
            results = {name: grade(submission, name, options.seconds) for name in names}
            scores = [round(result.score, 2) for result in results.values()]
            table.writerow([cell(student), *scores, round(sum(scores), 2)])
            write_feedback(options.results / "students" / student, submission.faults, results)
            print(f"{printable(student)}: {sum(scores):.2f} of {len(names)}", flush=True)


if __name__ == "__main__":
    main()
