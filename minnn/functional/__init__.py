"""The public functions on tensors. Each settles types, then hands over to an op in ``ops/``."""
