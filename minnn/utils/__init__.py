"""Where PyTorch keeps its ``DataLoader``."""

import sys

from minnn.utils import data

__all__ = ["data"]
sys.modules.update({f"{data.__name__}.{part}": data for part in ("dataloader", "dataset")})
