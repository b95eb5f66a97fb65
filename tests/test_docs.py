"""The reference covers the public names. Sphinx's doctest builder runs its examples."""

import inspect
import re
from pathlib import Path

import pytest

import minnn

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"
MODULES = [minnn, minnn.nn, minnn.nn.init, minnn.optim, minnn.data, minnn.plot]
CLASSES = {
    "minnn.Tensor": minnn.Tensor,
    "minnn.nn.Layer": minnn.nn.Layer,
    "minnn.optim.Optimizer": minnn.optim.Optimizer,
}
OTHER_SPELLINGS = {"toDevice": "to_device", "toHost": "to_host"}


def exported(module):
    """The names in ``__all__``, or else the functions that the module itself defines."""
    if hasattr(module, "__all__"):
        return [name for name in module.__all__ if not inspect.ismodule(getattr(module, name))]
    functions = inspect.getmembers(module, inspect.isfunction)
    return [name for name, function in functions if function.__module__ == module.__name__]


def members(cls):
    defined = [item for base in cls.__mro__ for item in vars(base).items()]
    own = inspect.getsource(cls)  # what is attached from outside is in docs/pytorch.md
    real = [name for name, _ in defined if re.search(rf"(?m)^    (def {name}\(|{name} =)", own)]
    return [OTHER_SPELLINGS.get(name, name) for name in real]


def public_names():
    owners = {module.__name__: exported(module) for module in MODULES}
    owners |= {path: members(cls) for path, cls in CLASSES.items()}
    return {f"{owner}.{name}" for owner in owners for name in owners[owner] if name[0] != "_"}


@pytest.fixture(scope="module")
def entries():
    """The indented text under each autodoc directive, by the name that it documents."""
    pages = "".join(page.read_text(encoding="utf-8") for page in REFERENCE.glob("*.md"))
    return dict(re.findall(r"^\.\. auto\w+:: (\S+)\n((?:(?:   .*)?\n)*)", pages, re.MULTILINE))


def test_the_reference_lists_exactly_the_public_names(entries):
    assert entries.keys() == public_names()


def test_every_entry_has_an_example(entries):
    assert [name for name, text in entries.items() if ">>> " not in text] == []
