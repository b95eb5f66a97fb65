"""Where PyTorch keeps its ``DataLoader``."""

from minnn.utils import data

__all__ = ["data"]
