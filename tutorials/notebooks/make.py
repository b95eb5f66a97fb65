"""Write each lesson as a Jupyter notebook, into this folder. Run it after changing a lesson."""

import ast
import json
import re
from pathlib import Path

HERE = Path(__file__).resolve().parent
INSTALL = """\
# This notebook needs Python 3.14 or later, and minnn from this clone (`minnn` on PyPI is another
# project). If minnn is not installed yet, remove the `#` from the next line.
# %pip install ../.."""


def lessons() -> list[Path]:
    return sorted(HERE.parent.glob("[0-9][0-9]_*.py"))


def markdown(text: str) -> str:
    """The little reStructuredText that the lessons use is nearly Markdown already."""
    text = re.sub(r"(?m)::$", ":", text)
    text = re.sub(r":doc:`\.\./(\w+)`", r"[the manual](../../docs/\1.md)", text)
    return re.sub(r"``(.+?)``", r"`\1`", text, flags=re.DOTALL)


def cells(script: str) -> list[tuple[str, str]]:
    """The docstring is text, and so are the comments right after a ``# %%``. The rest is code."""
    docstring = ast.parse(script).body[0]
    body = "".join(script.splitlines(keepends=True)[docstring.end_lineno :])
    found = [("markdown", markdown(ast.literal_eval(docstring.value))), ("code", INSTALL)]
    for number, part in enumerate(re.split(r"(?m)^# %%\n((?:#.*\n)*)", body)):
        is_text = number % 2
        text = markdown(re.sub(r"(?m)^# ?", "", part))
        found.append(("markdown", text) if is_text else ("code", part))
    return [(kind, source.strip("\n")) for kind, source in found if source.strip()]


def notebook(lesson: Path) -> str:
    """The text of the lesson's notebook, with no outputs."""
    written = []
    for kind, source in cells(lesson.read_text(encoding="utf-8")):
        cell = {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}
        written.append(cell | {"execution_count": None, "outputs": []} if kind == "code" else cell)
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    content = {"cells": written, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    for path in lessons():
        (HERE / f"{path.stem}.ipynb").write_text(notebook(path), encoding="utf-8", newline="\n")
    print(f"Wrote {len(lessons())} notebooks to {HERE}")
