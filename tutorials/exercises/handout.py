"""Make the students' folder: the exercises with their answers taken out, and the checks.

In a solution, the lines from "# BEGIN SOLUTION" to "# END SOLUTION" are the answer. Students get
the ones among them that start with "# STUDENT: ", uncommented, or else a line to replace.
"""

import argparse
import re
import shutil
from pathlib import Path

HERE = Path(__file__).resolve().parent
ANSWER = re.compile(r"^( *)# BEGIN SOLUTION\n(.*?)^ *# END SOLUTION\n", re.MULTILINE | re.DOTALL)


def solutions() -> list[Path]:
    return sorted((HERE / "solutions").glob("ex*.py"))


def blank(solution: str) -> str:
    """The text of a solution, as students get it."""

    def replacement(answer: re.Match[str]) -> str:
        given = re.findall(r"# STUDENT: (.*)", answer[2])
        lines = given or ["raise NotImplementedError  # your code here"]
        return "".join(f"{answer[1]}{line}\n" for line in lines)

    text, answers = ANSWER.subn(replacement, solution)
    marks = [len(re.findall(f"(?i){word} *SOLUTION", solution)) for word in ("BEGIN", "END")]
    if not answers or marks != [answers, answers]:  # a mistyped mark would give an answer away
        raise ValueError("put each answer between '# BEGIN SOLUTION' and '# END SOLUTION' lines")
    return text


def copy_checks(folder: Path) -> None:
    shutil.copytree(
        HERE / "checks", folder / "checks", ignore=shutil.ignore_patterns("__pycache__")
    )
    shutil.copy(HERE / "pytest.ini", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the students' folder of exercises.")
    parser.add_argument("folder", type=Path, help="a folder that does not exist yet")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists, and may hold someone's work: name a new folder")
    blanks = {}
    for path in solutions():
        try:
            blanks[path.name] = blank(path.read_text(encoding="utf-8"))
        except ValueError as error:
            parser.error(f"{path}: {error}")
    copy_checks(folder)
    shutil.copy(HERE / "README.md", folder)
    for name, text in blanks.items():
        (folder / name).write_text(text, encoding="utf-8")
    print(f"Wrote {len(blanks)} exercises to {folder}. To check them there: python -m pytest")


if __name__ == "__main__":
    main()
