"""The settings of NumPy, and of the memory allocator, under which ops run."""

from contextvars import Context

import numpy as np

# NumPy keeps its settings in context variables, so these never reach the user's own code.
_settings = Context()
# An overflow gives inf and 0/0 gives NaN, quietly, as on a GPU.
_settings.run(np.seterr, all="ignore")
# NumPy copies strided or broadcast operands into buffers of 8,192 elements, to get long loops.
# Runs of a few hundred are long enough already.
_settings.run(np.setbufsize, 1024)

#: ``tuned().run(work, *arguments)`` calls ``work`` under those settings.
tuned = _settings.copy

# glibc hands large freed blocks back to the system, and every page of the next array must then be
# faulted in again. It adapts to the largest block that it has seen freed, up to 32 MiB, so show it
# one. The memory is never touched.
np.empty(31 * 2**20, np.uint8)
