"""A text to train a language model on."""

import gzip
from importlib import resources


def shakespeare() -> str:
    """Eight of Shakespeare's plays, one after another: 1,010,718 characters of 75 kinds."""
    packed = resources.files("minnn_datasets").joinpath("plays.txt.gz").read_bytes()
    return gzip.decompress(packed).decode("ascii")
