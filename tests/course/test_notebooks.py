"""The notebooks in the clone are the lessons."""

import ast
import json
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.course  # a student who has run and saved a notebook has broken nothing

NOTEBOOKS = Path(__file__).parents[2] / "tutorials" / "notebooks"
make = runpy.run_path(NOTEBOOKS / "make.py")


def test_every_notebook_is_current():
    present = {path.stem: path.read_text(encoding="utf-8") for path in NOTEBOOKS.glob("*.ipynb")}
    wanted = {path.stem: make["notebook"](path) for path in make["lessons"]()}
    stale = sorted({name for name, _ in present.items() ^ wanted.items()})
    assert present
    assert not stale, "run: python tutorials/notebooks/make.py"


@pytest.mark.parametrize("lesson", make["lessons"](), ids=lambda path: path.stem)
def test_the_cells_hold_the_whole_program_and_no_markup_of_the_manual(lesson):
    code, text = [], ""
    for cell in json.loads(make["notebook"](lesson))["cells"]:
        if cell["cell_type"] == "code":
            code += ast.parse("".join(cell["source"])).body
        else:
            text += "".join(cell["source"]) + "\n"
    program = ast.parse(lesson.read_text(encoding="utf-8")).body[1:]
    assert list(map(ast.dump, code)) == list(map(ast.dump, program))
    assert "Try this\n--------" in text
    assert not [markup for markup in ("``", "::", ":doc:", ":func:", "%%") if markup in text]
