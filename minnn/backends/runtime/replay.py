"""Replay: run a step once in Python, and from then on only its launches.

A small network's kernels take microseconds, far less than Python takes to decide on them. But every
step launches the same kernels on arrays of the same shapes. So a record of the launches can stand
in for Python, provided that all that differs between the steps is in device memory:

- what a step is *given*, such as its batch's rows, is a row of a table, and a cursor on the device
  says which;
- what it *carries* to the next step, such as the weights, is in private arrays, which no tensor
  can see, and which the step ends by overwriting.
"""

from collections.abc import Callable, Sequence

import numpy as np

from minnn.backends.interface import Array, Backend
from minnn.backends.runtime.base import Runtime
from minnn.backends.runtime.record import Record

#: From what is carried and a row of each table, to what is carried on and one number.
type Step = Callable[[list[Array], list[Array]], tuple[list[Array], Array]]


class NotRepeatableError(ValueError):
    """A step that was promised to do the same every time does not."""


class Replay:
    """Runs one step for each row of some tables. Later runs need tables of the same shapes.

    With ``check``, the step is recorded twice, and must be the same both times.
    """

    def __init__(self, backend: Backend, runtime: Runtime, results: Array, check: bool) -> None:
        self.backend, self.runtime, self.check = backend, runtime, check
        self.carried: list[Array] = []
        self.tables: list[Array] = []
        self.results = results  # the number of each step goes here
        self.cursor = backend.full((1,), 0, np.dtype(np.int64), runtime.device)
        self.has_read = False  # if it has, the step stays in Python
        self._first: Record | None = None
        self._again: Callable[[], None] | None = None

    def load(self, carried: Sequence[Array], tables: Sequence[Array]) -> None:
        """Set what the first step starts from, and what each step is given."""
        if not self.tables:
            self.carried = [self.backend.empty_like(each) for each in carried]
            self.tables = [self.backend.empty_like(each) for each in tables]
            for each in (*self.carried, self.cursor):
                each.buffer.private = True
        for private, values in zip(self.carried + self.tables, [*carried, *tables], strict=True):
            self.backend.copy_into(private, values)
        self.backend.copy_into(self.cursor, np.int64(0))

    def advance(self, step: Step) -> None:
        """Take the next step. It must be the same function at every call."""
        if self._again is not None:
            self._again()
        elif self.has_read:
            self._in_python(step)
        else:
            self._record(step)

    def steps_taken(self) -> int:
        """Since ``load``. The device knows, even if Ctrl-C has cut the caller's own count short."""
        return int(self.runtime.peek(self.cursor)[0])

    def unload(self) -> list[Array]:
        """Copies of what is carried, for tensors to keep."""
        return [self.backend.astype(each, each.dtype) for each in self.carried]

    def _in_python(self, step: Step) -> None:
        backend = self.backend
        given = [backend.take_rows(table, self.cursor)[0] for table in self.tables]
        carried, result = step(self.carried, given)
        if [(x.shape, x.dtype) for x in carried] != [(x.shape, x.dtype) for x in self.carried]:
            raise NotRepeatableError("a tensor that it keeps changed its shape or its type")
        # A value may move from one private array to another, so none is overwritten too soon.
        moved = [
            new is not old and new.buffer.private
            for old, new in zip(self.carried, carried, strict=True)
        ]
        carried = [
            backend.astype(x, x.dtype) if m else x for x, m in zip(carried, moved, strict=True)
        ]
        for private, new in zip(self.carried, carried, strict=True):
            if new is not private:  # an optimizer's update has written it there already
                backend.copy_into(private, new)
        backend.put_rows(self.results, self.cursor, result.reshape(1), add=False)
        backend.update(move_cursor, self.cursor, self.cursor, (), ())

    def _record(self, step: Step) -> None:
        with self.runtime.recording() as record:
            self._in_python(step)
        self.has_read = record.has_read
        if self.check and record.has_read:
            raise NotRepeatableError("it reads a value, with item(), if, print or to_host()")
        if self.check and self._first is None:
            self._first = record
        elif self._first is not None and self._first.outline != record.outline:
            raise NotRepeatableError("two steps differed in their kernels, or in their numbers")
        elif not record.has_read:
            self._first, self._again = None, self.runtime.replayer(record)


def move_cursor(cursor: Array, _: Array) -> Array:
    return cursor + 1
