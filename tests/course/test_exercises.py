"""Each solution passes its checks; each blank and a typical wrong answer fail them."""

import ast
import csv
import io
import json
import runpy
import subprocess
import sys
import zipfile
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.course

EXERCISES = Path(__file__).parents[2] / "tutorials" / "exercises"
SOLUTIONS = {
    path.name: path.read_text(encoding="utf-8")
    for path in sorted((EXERCISES / "solutions").glob("ex*.py"))
}
handout = runpy.run_path(EXERCISES / "handout.py")

#: A typical mistake in each: a piece of the solution, its replacement, and words of the hint.
MISTAKES = {
    "1a": ("-scores.numpy()", "scores.numpy()", "sorts the lowest first"),
    "1b": ("(margin, margin)])", "(margin, margin)], 'wrap')", "must not come in at the other"),
    "1c": (
        "nn.AvgPool2d(2), nn.Flatten(), nn.Linear(196",
        "nn.Flatten(), nn.Linear(784",
        "Shrink the picture",
    ),
    "2a": ("minnn.maximum(end - start, 0)", "end - start", "cannot be negative"),
    "2b": ("minnn.where(real, rows, 0)", "(real * rows)", "0 * NaN is NaN"),
    "2c": ("minnn.norm(vector)", "minnn.norm(vector).item()", "21 back"),
    "3a": ("np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x)))", "np.log(1+np.exp(x))", "overflows"),
    "3b": ("self.forward(grad[:, ::-1])[:, ::-1]", "self.forward(grad)", "part of every total"),
    "3c": ("images + step", "images - step", "up, not down"),
    "4a": ("self.averages[weight] = average", "pass", "stored for the next step"),
    "4b": ("x.mean(axis=-1, keepdims=True)", "x.mean(axis=0, keepdims=True)", "the last axis"),
    "4c": ("delta * (size - delta / 2)", "size - delta / 2", "height and its slope"),
    "5a": ("x, x_new = x / 255, x_new / 255", "x, x_new = x / 1, x_new / 255", "very first loss"),
    "5b": ("if length > limit:", "if length > 0:", "a ceiling, not a target"),
    "5c": ("model.load_state_dict(weights)", "pass", "put them back"),
    "6a": ("spacing *= stride", "spacing = stride", "all later ones"),
    "6b": ("[1, 0, 1]", "[1, 1, 1]", "not its own neighbour"),
    "6c": ("scale.reshape(-1, 1, 1, 1)", "scale", "which axis"),
    "7a": ("if row < height and column < width:", "if row < height:", "out of bounds"),
    "7b": ("cuda.syncthreads()", "pass", "a race in shared memory"),
    "7c": ("values[thread + offset]", "x[start + thread + offset]", "on a budget of 213"),
    "8a": (
        "if left + down < out.shape[0] and top + across < out.shape[1]:\n"
        "        out[left + down, top + across] = tile[across, down]",
        "if left + across < out.shape[0] and top + down < out.shape[1]:\n"
        "        out[left + across, top + down] = tile[down, across]",
        "640 sectors of global memory",
    ),
    "8b": ("math.exp(-opening)", "math.exp(-gate[position])", "one read is enough"),
    "8c": ("_, cut = cheapest(matrices)", "cut = len(matrices) - 1", "400 will do"),
    "9a": ("ranked.cumsum(axis=1) - ranked", "ranked.cumsum(axis=1)", "takes the sum past p"),
    "9b": ("products, -math.inf)", "products, 0)", "still gets a weight"),
    "9c": ("keys, values)[:, 0]", "keys, values, is_causal=True)[:, 0]", "needs no mask"),
}  # fmt: skip

#: Calls of minnn's own version of an answer: a piece of the solution, and its replacement.
BORROWED = {
    "1a": ("np.argsort(-scores.numpy(), axis=1)[:, :k]", "scores.topk(k).indices.numpy()"),
    "1b": (
        "return Tensor(",
        "return __import__('minnn').pad(images, (right, -right, down, -down))#",
    ),
    "3a": ("return np.maximum", "return __import__('minnn').nn.functional.softplus(x) #"),
    "3b": ("minnn.concatenate(totals, axis=1)", "x.cumsum(1)"),
    "4a": ("with minnn.no_grad():", "optim.RMSprop(self.params).step()\n        if False:"),
    "4b": ("return centred", "return minnn.layer_norm(x, x.shape[-1], self.weight, self.bias) #"),
    "4c": (
        "return minnn.where",
        "return delta * minnn.nn.SmoothL1Loss(beta=delta)(outputs, targets) #",
    ),
    "5b": (
        "length = math",
        "return __import__('minnn').nn.utils.clip_grad_norm_(parameters, limit) #",
    ),
    "9b": ("return minnn.softmax", "return minnn.scaled_dot_product_attention(q, k, k) #"),
}


def run(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")


def outcomes(folder, answers):
    """Check a hand-out with these files put in. By exercise, each check's complaint or None."""
    assert run(EXERCISES / "handout.py", folder).returncode == 0
    for name, text in answers.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "torch.py").write_text("raise ImportError('students have no PyTorch')")
    run("-m", "pytest", "--junitxml=report.xml", cwd=folder)
    found = defaultdict(list)
    for check in ElementTree.parse(folder / "report.xml").iter("testcase"):
        name = check.get("classname").removeprefix("checks.test_") + ".py"
        found[name].append(check[0].get("message") if len(check) else None)
    return found


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    return outcomes(tmp_path_factory.mktemp("solved") / "course", SOLUTIONS)


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return outcomes(tmp_path_factory.mktemp("blank") / "course", {})


@pytest.fixture(scope="module")
def mistaken(tmp_path_factory):
    answers = {name: text.replace(*MISTAKES[name[2:4]][:2]) for name, text in SOLUTIONS.items()}
    return outcomes(tmp_path_factory.mktemp("wrong") / "course", answers)


def test_calling_our_version_of_an_answer_fails(tmp_path):
    chosen = {name: text for name, text in SOLUTIONS.items() if name[2:4] in BORROWED}
    answers = {name: text.replace(*BORROWED[name[2:4]]) for name, text in chosen.items()}
    found = outcomes(tmp_path / "course", answers)
    for name in chosen:
        assert all("Write it yourself" in str(complaint) for complaint in found[name]), name


@pytest.mark.parametrize("name", SOLUTIONS)
def test_the_solution_passes(solved, name):
    assert set(solved[name]) == {None}


@pytest.mark.parametrize("name", SOLUTIONS)
def test_the_blank_fails_every_check_for_being_blank(untouched, name):
    assert untouched[name]
    for complaint in untouched[name]:
        assert any(sign in str(complaint) for sign in ("NotImplemented", "unwritten", "under 85%"))


@pytest.mark.parametrize("name", SOLUTIONS)
def test_a_typical_mistake_gets_its_hint(mistaken, name):
    assert MISTAKES[name[2:4]][2] in "\n".join(filter(None, mistaken[name]))


def test_the_handout_holds_no_answer(tmp_path):
    run(EXERCISES / "handout.py", tmp_path / "course")
    files = [path for path in (tmp_path / "course").rglob("*") if path.is_file()]
    assert {path.name for path in files} == {
        *SOLUTIONS, *(f"test_{name}" for name in SOLUTIONS),
        "README.md", "pytest.ini", "conftest.py", "hints.py",
    }  # fmt: skip
    texts = {path.name: path.read_text(encoding="utf-8") for path in files}
    del texts["ex5a_broken_runs.py"]  # the healthy runs show what each broken one lacks
    everything = "\n".join(texts.values())
    assert "SOLUTION" not in everything
    for name, solution in SOLUTIONS.items():
        assert ast.dump(ast.parse(handout["blank"](solution))) != ast.dump(ast.parse(solution))
        for _, answer in handout["ANSWER"].findall(solution):
            telling = [line.strip() for line in answer.splitlines() if len(line.strip()) > 20]
            assert not [line for line in telling if line in everything], name


@pytest.mark.parametrize(
    "text",
    [
        "x = 1\n",
        "# BEGIN SOLUTION\nx = 1\n",
        "# BEGIN SOLUTION\nx = 1\n# END SOLUTION\n#begin solution\ny = 2\n# END SOLUTION\n",
    ],
)
def test_a_mistyped_mark_is_refused(text):
    with pytest.raises(ValueError, match="BEGIN SOLUTION"):
        handout["blank"](text)


def test_an_existing_folder_is_never_overwritten(tmp_path):
    work = tmp_path / "ada" / "ex1a_top_k.py"
    work.parent.mkdir()
    work.write_text("my work")
    for tool in (["handout.py", work.parent], ["grade.py", tmp_path, work.parent]):
        assert "name a new folder" in run(*tool, cwd=EXERCISES).stderr
    assert list(work.parent.iterdir()) == [work]
    assert work.read_text() == "my work"


FIELD = "ex6a_receptive_field.py"
RIGHT = SOLUTIONS[FIELD]


def grades(tmp_path, files, *options):
    """Grade a folder of these files, and return the rows of the table and what was printed."""
    for name, text in files.items():
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    finished = run(EXERCISES / "grade.py", tmp_path / "in", tmp_path / "out", *options)
    assert finished.returncode == 0, finished.stderr
    with (tmp_path / "out" / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}, finished.stdout


def feedback(tmp_path, student):
    return (tmp_path / "out" / "students" / student / "feedback.txt").read_text(encoding="utf-8")


def test_grading_survives_what_students_hand_in(tmp_path):
    expected = {
        "right": (1, "3 of 3"),
        "notepad": (1, "3 of 3"),
        "nested": (1, "3 of 3"),
        "partly": (0.67, "three taps span five pixels"),
        "absent": (0, "missing"),
        "twice": (0, "several versions"),
        "typo": (0, "SyntaxError"),
        "exits": (0, "SystemExit"),
        "dies": (0, "crashed"),
        "skips": (0, "0 of 3"),
        "edits": (0, "NotImplementedError"),
    }
    files = {
        f"right/{FIELD}": RIGHT,
        f"notepad/{FIELD}": "\ufeff" + RIGHT.replace("\n", "\r\n"),
        f"nested/week 5/{FIELD}": RIGHT,
        f"partly/{FIELD}": RIGHT.replace("* dilation ", ""),
        "absent/notes.txt": "",
        f"twice/{FIELD}": RIGHT,
        f"twice/old/{FIELD}": "",
        f"typo/{FIELD}": "def receptive_field(:",
        f"exits/{FIELD}": "raise SystemExit(0)",
        f"dies/{FIELD}": "import os; os._exit(0)",
        f"skips/{FIELD}": "import pytest; pytest.skip('later', allow_module_level=True)",
        f"edits/{FIELD}": handout["blank"](RIGHT),
        f"edits/checks/test_{FIELD}": "def test_nothing(): pass",
        "edits/checks/hints.py": "def expect(*_): pass",
        "late.rar": "",
    }
    table, printed = grades(tmp_path, files, "--only", "6a")
    assert table.keys() == expected.keys()
    for student, (score, words) in expected.items():
        assert float(table[student]["ex6a"]) == float(table[student]["total"]) == score, student
        assert words in feedback(tmp_path, student)
    assert "late.rar: not graded" in printed


def zipped(files, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def notebook(*sources):
    cells = [{"cell_type": "code", "source": text.splitlines(keepends=True)} for text in sources]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# My work"}, *cells]})


def test_work_is_graded_in_the_form_in_which_it_arrives(tmp_path):
    blank, wrong = handout["blank"](RIGHT), RIGHT.replace("* dilation ", "")
    files = {
        "again/ex6a_receptive_field (1).py": RIGHT,
        f"again/{FIELD}": blank,
        "mac.zip": zipped(
            {f"week 4/{FIELD}": RIGHT, f"__MACOSX/week 4/._{FIELD}": "\0", f"../{FIELD}": RIGHT}
        ),
        "colab.ipynb": notebook("!pip install .\n%time x = 1", blank, "def (:", "1 / 0", RIGHT),
        "jupyter/ex6a.ipynb": notebook("answer = undefined", wrong),
        "jupyter/.ipynb_checkpoints/ex6a-checkpoint.ipynb": notebook(blank),
        "damaged.zip": zipped({FIELD: RIGHT})[:-30],
    }
    table, printed = grades(tmp_path, files, "--only", "6a")
    totals = {student: float(row["total"]) for student, row in table.items()}
    assert totals == {"again": 1, "mac": 1, "colab": 1, "jupyter": 0.67, "damaged": 0}
    assert "in again/ex6a_receptive_field (1).py" in feedback(tmp_path, "again")
    assert "cell 1 of the notebook failed: NameError" in feedback(tmp_path, "jupyter")
    assert "damaged.zip cannot be read" in printed
    assert "damaged.zip cannot be read" in feedback(tmp_path, "damaged")
    assert not (tmp_path / FIELD).exists()


def found_in(tmp_path, files):
    """The paths of the answers to one exercise, and what could not be read."""
    for name, text in files.items():
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    work = runpy.run_path(EXERCISES / "submission.py")["Submission"]([tmp_path])
    paths = work.answers(FIELD, handout["blank"](RIGHT))
    return [path.partition("/")[2] for path in paths], " ".join(work.faults)


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({"Copy of EX6A_receptive_field.PY": RIGHT}, "Copy of EX6A_receptive_field.PY"),
        ({"lee_123_456_ex6a_receptive_field-1.py": RIGHT}, "lee_123_456_ex6a_receptive_field-1.py"),
        ({f"{FIELD}.txt": RIGHT, f"test_{FIELD}": "x = 1"}, f"{FIELD}.txt"),
        ({FIELD: RIGHT, "ex6a (2).py": RIGHT + "# done\n"}, FIELD),
        ({FIELD: RIGHT, "ex6a.ipynb": notebook("import ex6a_receptive_field")}, FIELD),
        ({FIELD: handout["blank"](RIGHT), "week 4.ipynb": notebook(RIGHT)}, "week 4.ipynb"),
        ({"a.ipynb": notebook(f"%%writefile {FIELD}\n{RIGHT}")}, f"a.ipynb/{FIELD}"),
        ({"a.zip": zipped({"b.zip": zipped({FIELD: RIGHT})})}, f"a.zip/b.zip/{FIELD}"),
        ({"ex6b_life.py": RIGHT, "notes.ipynb": notebook("def other(): pass")}, None),
    ],
)
def test_the_answer_is_found_under_any_likely_name(tmp_path, files, chosen):
    assert found_in(tmp_path, files) == ([chosen] if chosen else [], "")


def nested(depth):
    return zipped({"inner.zip": nested(depth - 1)} if depth > 1 else {FIELD: RIGHT})


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.zip", lambda: zipped({FIELD: bytes(201 * 10**6)}), "200 MB"),
        ("a.zip", lambda: zipped(dict.fromkeys(map(str, range(20_001)), "")), "20,000 files"),
        ("a.zip", lambda: nested(4), "3 zips inside each other"),
        ("a.zip", lambda: zipped({FIELD: RIGHT}, zipfile.ZIP_BZIP2), "Deflate"),
        (FIELD, lambda: "x = 1\n" * 200_000, "1,000,000 characters"),
        ("a.ipynb", lambda: "[]", "damaged"),
        ("a.ipynb", lambda: notebook(RIGHT)[:-9], "save it again from Jupyter"),
        ("a.7z", lambda: "", "or a zip"),
        ("ex6a.docx", lambda: "", "hand in .py files"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_cause(tmp_path, name, make, cause):
    answers, faults = found_in(tmp_path, {name: make()})
    assert not answers
    assert name in faults
    assert cause in faults


def test_an_endless_loop_costs_only_its_own_exercise(tmp_path):
    files = {"ada/ex5c_early_stopping.py": "while True: print('again')", f"ada/{FIELD}": RIGHT}
    table, _ = grades(tmp_path, files, "--only", "5c", "6a", "--seconds", "20")
    assert table["ada"] == {"student": "ada", "ex5c": "0", "ex6a": "1.0", "total": "1.0"}
    assert "timed out" in feedback(tmp_path, "ada")


def test_names_stay_text(tmp_path):
    plain = ["O'Neill, Siobhan", "李雷", "s1234567", "May Lee"]
    risky = ["=1+1", "+49", "-x", "@home", "007", "1e5", "TRUE", "march 3", "SEPT2", "'quoted"]
    files = {f"{name}/notes.txt": "" for name in plain + risky}
    escaped = []
    if sys.platform != "win32":  # which allows no such name
        files["a\n\x1b[2Jb/notes.txt"], escaped = "", [r"a\n\x1b[2Jb"]
    table, printed = grades(tmp_path, files)
    assert table.keys() == {*plain, *escaped, *(f"'{name}" for name in risky)}
    assert "\x1b" not in printed
