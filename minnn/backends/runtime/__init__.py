"""What the compiled devices share: formula tracing, arrays, the pool, launches and recording."""

from minnn.backends.runtime.base import Runtime

__all__ = ["RUNTIMES", "Runtime"]

#: The runtime of each device that has been opened.
RUNTIMES: dict[str, Runtime] = {}
