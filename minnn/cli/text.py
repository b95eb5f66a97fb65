"""Reading options, and printing text that holds the user's own."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from minnn.paths import as_path


def whole_number(least: int, most: int = 10**9) -> Callable[[str], int]:
    """An option's type: a whole number within these bounds."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(
                f"expected a whole number from {least} to {most:,}, got {text!r}"
            )
        return int(text)

    return parse


def positive_number(text: str) -> float:
    """An option's type: a finite number above zero."""
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number above 0, such as 0.1, got {text!r}")


def path(text: str) -> Path:
    """An option's type: a file or a folder."""
    try:
        return as_path(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def one_line(text: str) -> str:
    """``text`` without line breaks, or the control characters that a file's name may have."""
    return printable(" ".join(line.strip() for line in text.splitlines()), kept="")


def printable(text: str, kept: str = "\n\t\xa0\u3000") -> str:
    """``text`` with the characters that a terminal would obey written out, but for ``kept``."""
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)
