# For editors and mypy. The module itself is put here by minnn/spellings/layers.py.
from minnn.spellings.functional import *  # noqa: F403
