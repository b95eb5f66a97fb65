"""The libraries that only the ``data`` extra installs."""

import importlib
from typing import Any


def require(library: str, needed_by: str) -> Any:
    """Import ``library``, or say how to install it."""
    try:
        return importlib.import_module(library)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{needed_by} needs {library}: run pip install ".[data]" in the clone of minnn'
        ) from error
