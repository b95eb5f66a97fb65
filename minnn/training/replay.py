"""Record the launches of one training step, and run them again for the steps that follow.

A small network's kernels take a GPU microseconds, far less than Python takes to decide on them.
But every step launches the same kernels on arrays of the same shapes. So a list of launches can
stand in for Python, provided that whatever differs between steps is in device memory:

- the batch's rows, the optimizer's settings and the dropout keys are rows of tables, uploaded once
  an epoch, into which a cursor on the device points;
- the step ends by copying its new weights over the old ones, which are private copies, so that
  no array that a tensor can see is ever written.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from minnn import nn, randomness
from minnn.backends import cuda, runtime_for
from minnn.backends.interface import Array
from minnn.data.batching import take
from minnn.dtypes import INT64
from minnn.observe import observers
from minnn.optim import Optimizer
from minnn.tensor import Tensor

type Step = Callable[[Tensor, Tensor], Tensor]


def obstacle(model: nn.Layer, loss: Any, optimizer: Any, data: Sequence[Tensor]) -> str | None:
    """Why a step that has just been taken might not be the same next time, if there is a reason.

    Code that is not minnn's may branch, count or print, and a replay would skip all that.
    """
    losses = loss._layers() if isinstance(loss, nn.Layer) else []
    for layer in model._layers() + losses:
        if not _is_ours(type(layer), layer.forward):
            return f"the layer {type(layer).__name__} has code that is not minnn's"
    if not losses and getattr(loss, "__module__", None) != "minnn.functional.losses":
        return f"the loss {getattr(loss, '__name__', type(loss).__name__)} is not minnn's"
    if not _is_ours(type(optimizer), optimizer.step, optimizer.zero_grad):
        return f"the optimizer {type(optimizer).__name__} has code that is not minnn's"
    if any(observer.needs_every_op for observer in observers):
        return "a tool such as detect_nan or use_matmul has to see every op"
    if {t for t in (*data, *model._tensors().values()) if t.requires_grad} - set(optimizer.params):
        return "a tensor that the optimizer does not hold is collecting gradients"
    if len({(optimizer._updates[p], p.dtype) for p in _trained(optimizer)}) > 1:
        return "the parameters differ in type, or in how often they have been updated"
    return None


class Replay:
    """Runs the steps of an epoch between its first and its last, which are all alike."""

    def __init__(
        self,
        model: nn.Layer,
        optimizer: Optimizer,
        data: Sequence[Tensor],
        losses: Array,
        keys_per_step: int,
    ) -> None:
        self.optimizer, self.data, self.losses = optimizer, data, losses
        self.keys_per_step, self.trained = keys_per_step, _trained(optimizer)
        self.runtime = runtime_for(losses.device)
        self.private = {t: cuda.empty_like(t._array) for t in model._tensors().values()}
        self.cursor = self.runtime.empty((1,), INT64)
        self.tables: dict[str, Array] = {}
        self.run_recorded: Callable[[], None] | None = None

    def run(self, step: Step, rows: Array, tick: Callable[[], object]) -> None:
        """Take one step for each row of ``rows``, which is (steps, batch size)."""
        self._fill_tables(rows)
        for tensor, private in self.private.items():
            cuda.copy_into(private, tensor._array)
        try:
            for tensor, private in self.private.items():
                tensor._array = private
            for _ in range(rows.shape[0]):
                if self.run_recorded is None:
                    self._record(step)
                else:
                    self.run_recorded()
                    self._count_step()
                tick()
        finally:
            self.optimizer.zero_grad()  # the gradients lie in the record's own memory
            for tensor in self.private:
                tensor._array = cuda.astype(tensor._array, tensor.dtype)

    def _fill_tables(self, rows: Array) -> None:
        optimizer, stream, steps = self.optimizer, randomness.stream, rows.shape[0]
        update = optimizer._updates[self.trained[0]] + 1
        rules = [
            optimizer._rule(optimizer._rate_at(optimizer.steps + n), update + n)
            for n in range(steps)
        ]
        settings = [[each for each in rule.settings if each is not None] for rule in rules]
        keys = [stream.key(stream.keys_used + n) for n in range(steps * self.keys_per_step)]
        for name, values in {
            "settings": np.array(settings, self.trained[0].dtype),
            "keys": np.array(keys, np.uint32).reshape(steps, self.keys_per_step),
        }.items():
            self.tables[name] = self.runtime.upload(values, into=self.tables.get(name))
        if "rows" not in self.tables:
            self.tables["rows"] = cuda.empty_like(rows)
        cuda.copy_into(self.tables["rows"], rows)
        cuda.copy_into(self.cursor, np.int64(0))

    def _record(self, step: Step) -> None:
        """Take a real step, with its numbers read from the tables, and keep its launches."""
        optimizer = self.optimizer
        rule = optimizer._rule(0.0, 1)
        with self.runtime.recording() as launches:
            now = {name: cuda.take_rows(t, self.cursor)[0] for name, t in self.tables.items()}
            settings, keys = _elements(now["settings"]), _elements(now["keys"])
            fed = rule._replace(
                settings=[None if s is None else next(settings) for s in rule.settings]
            )
            with (
                _replaced(optimizer, "_rate_at", lambda number: 0.0),
                _replaced(optimizer, "_rule", lambda lr, update: fed),
                _replaced(randomness.stream, "next_key", lambda: next(keys)),
            ):
                loss = step(*take(self.data, now["rows"]))
            cuda.put_rows(self.losses, self.cursor, loss._array.reshape(1), add=False)
            self._keep_new_values()
            cuda.map_in_place(advance, [(self.cursor,)])
        randomness.stream.keys_used += self.keys_per_step
        self.run_recorded = self.runtime.replayer(launches)

    def _keep_new_values(self) -> None:
        changed = [t for t, private in self.private.items() if t._array is not private]
        for dtype in dict.fromkeys(tensor.dtype for tensor in changed):
            pairs = [(self.private[t], t._array) for t in changed if t.dtype == dtype]
            cuda.map_in_place(overwrite, pairs)
        for tensor in changed:
            tensor._array = self.private[tensor]

    def _count_step(self) -> None:
        """What the step's Python would have counted, had it run."""
        self.optimizer.steps += 1
        for parameter in self.trained:
            self.optimizer._updates[parameter] += 1
        randomness.stream.keys_used += self.keys_per_step


def overwrite(private: Array, new: Array) -> None:
    np.positive(new, out=private)


def advance(cursor: Array) -> None:
    cursor += 1


def _is_ours(*things: Any) -> bool:
    return all(str(getattr(thing, "__module__", "")).startswith("minnn.") for thing in things)


def _trained(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for parameter in optimizer.params if parameter.grad is not None]


def _elements(vector: Array) -> Iterator[Array]:
    return (vector[position] for position in range(vector.size))


@contextmanager
def _replaced(owner: object, method: str, stand_in: Callable[..., Any]) -> Iterator[None]:
    setattr(owner, method, stand_in)
    try:
        yield
    finally:
        delattr(owner, method)
