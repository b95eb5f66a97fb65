"""The manual: ``sphinx-build -W docs docs/_build/html``, and ``-b doctest`` for its examples.

Nothing here or in the built pages needs a network, which is why formulas are code and not MathJax.
"""

import doctest
import re
from pathlib import Path

import minnn

DOCS = Path(__file__).resolve().parent

project = "minnn"
release = minnn.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
myst_heading_anchors = 3

html_theme = "furo"
html_title = f"minnn {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
html_copy_source = False

autodoc_typehints = "none"
autodoc_member_order = "bysource"
toc_object_entries_show_parents = "hide"

doctest_default_flags = doctest.ELLIPSIS  # Sphinx's default would ignore an error's message
# Each page's examples start with these names, this seed and an empty folder for their files.
doctest_global_setup = f"""
import os, pathlib, tempfile
import matplotlib
import numpy as np
import minnn
from minnn import Tensor, nn, optim

DOCS = pathlib.Path({str(DOCS)!r})
matplotlib.use("agg")
minnn.manual_seed(0)
_home, _folder = os.getcwd(), tempfile.TemporaryDirectory()
os.chdir(_folder.name)
"""
doctest_global_cleanup = """
import matplotlib.pyplot

matplotlib.pyplot.close("all")
os.chdir(_home)
_folder.cleanup()
"""

FIRST_CELL = """\
# This notebook needs minnn. Install it from its folder: `minnn` on PyPI is another project.
# It needs Python 3.14 or later. Remove the `#` from the next line and give the path of your clone:
# %pip install /path/to/minnn"""

sphinx_gallery_conf = {
    "examples_dirs": "../tutorials",
    "gallery_dirs": "tutorials",
    "filename_pattern": r"\d\d_\w+\.py$",
    "within_subsection_order": "FileNameSortKey",
    "first_notebook_cell": FIRST_CELL,
    "capture_repr": (),  # a page shows what the script prints, and no more
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "show_signature": False,
    "min_reported_time": float("inf"),
    "image_srcset": ["2x"],
}


def choose_tutorials(app):
    gallery = app.config.sphinx_gallery_conf
    # Any subfolder with a README.md would become a section, and the exercises' folder has one.
    gallery["source_suffix"] = {".rst": "restructuredtext"}
    if app.builder.name == "doctest":
        gallery["plot_gallery"] = False


def tidy_outputs(app, name, source):
    """Show a tutorial's output as a terminal is left, and without the path of this clone."""
    if name.startswith("tutorials/"):
        text = source[0].replace(str(DOCS.parent / "tutorials"), "tutorials")
        # A progress bar is drawn many times over, and only its last state should stay.
        source[0] = re.sub(r"(?m)^\n? *(?:(epoch \d+/\d+) .*\s+(?=\1 ))+", "    ", text)


def setup(app):
    app.connect("builder-inited", choose_tutorials, priority=100)  # before the gallery is made
    app.connect("source-read", tidy_outputs)
