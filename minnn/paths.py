"""Reading the name of a file or folder, in the same way wherever minnn takes one."""

import os
from pathlib import Path

type FileName = str | os.PathLike[str]


def as_path(name: FileName) -> Path:
    """``name`` with ``~`` as the home folder.

    An empty name is refused: it comes from an unset variable, and ``Path`` would read it as ".".
    """
    if name == "":
        raise ValueError("the path is empty; name a file or a folder, or write . for this folder")
    return Path(os.path.expanduser(name))  # Path's own method fails on a file named ~draft.png
