"""Which launches of a step must wait for which. A GPU may run all the others at the same time."""

from collections import defaultdict
from collections.abc import Sequence

from minnn.backends.cuda.source import may_write
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.memory import Memory
from minnn.backends.runtime.record import Launch


def written(launch: Launch) -> list[DeviceArray]:
    """The arrays that a launch may write."""
    pairs = zip(launch.arguments, may_write(launch.kernel.py_func), strict=True)
    return [x for x, is_written in pairs if is_written and isinstance(x, DeviceArray)]


def dependencies(launches: Sequence[Launch]) -> list[set[int]]:
    """For each launch, the positions of the earlier ones that must finish before it starts.

    Any use of some memory waits for its last writer. A write also waits for its readers since then.
    """
    writer: dict[Memory, set[int]] = defaultdict(set)
    readers: dict[Memory, set[int]] = defaultdict(set)
    result = []
    for position, launch in enumerate(launches):
        waits_for = set()
        for memory in {x.buffer.memory for x in launch.arguments if isinstance(x, DeviceArray)}:
            waits_for |= writer[memory]
            readers[memory].add(position)
        for memory in {x.buffer.memory for x in written(launch)}:
            waits_for |= readers.pop(memory)
            writer[memory] = {position}
        result.append(waits_for - {position})
    return result
