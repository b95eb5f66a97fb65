"""``"sim"``: the CUDA kernels, run thread by thread on the CPU. Start with ``device.py``."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple


class Request(NamedTuple):
    """What the 32 threads of one warp asked of memory at one place in a kernel."""

    line: int
    code: str  #: Such as ``a[row, k]``.
    memory: str  #: ``"global"`` or ``"shared"``
    itemsize: int
    addresses: dict[int, int]  #: By thread of the warp, in bytes.


@dataclass
class Traffic:
    """How the warps of one launch used memory. ``warps.py`` explains the counts."""

    sectors: int = 0
    passes: int = 0
    bank_conflicts: int = 0
    requests: tuple[Request, ...] = ()  #: The first at each place.


#: A profile puts a Traffic here for the simulator to fill in, since counting is slow.
counting: ContextVar[Traffic | None] = ContextVar("counting", default=None)
