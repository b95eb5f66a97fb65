"""Data sets, and ways to cut them up. Everything here returns tensors on the host."""

from minnn.data.batching import batches, split
from minnn.data.digit import load_digit
from minnn.data.fashion import fashion_mnist
from minnn.data.idx import load_idx, mnist
from minnn.data.plays import shakespeare
from minnn.data.synthetic import spirals
from minnn.data.table import Table, load_csv
from minnn.functional.choosing import one_hot

__all__ = [
    "Table",
    "batches",
    "fashion_mnist",
    "load_csv",
    "load_digit",
    "load_idx",
    "mnist",
    "one_hot",
    "shakespeare",
    "spirals",
    "split",
]
