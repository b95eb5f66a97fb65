"""Data sets, and ways to cut them up. Everything here returns tensors on the host."""

from minnn.data.batching import batches, one_hot, split
from minnn.data.idx import mnist
from minnn.data.synthetic import spirals

__all__ = ["batches", "mnist", "one_hot", "spirals", "split"]
