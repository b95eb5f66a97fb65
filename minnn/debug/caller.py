"""Finding the user's line behind something that the library is doing."""

import inspect
import linecache

_LIBRARIES = ("minnn", "numpy", "contextlib")


def users_line() -> str:
    """``file:line: code`` for the innermost caller that is not part of minnn."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame = frame.f_back
    if frame is None:
        return "(inside minnn)"
    file, line = frame.f_code.co_filename, frame.f_lineno
    return f"{file}:{line}: {linecache.getline(file, line).strip()}".removesuffix(": ")
