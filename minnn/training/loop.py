"""``fit``: the training loop that you would write by hand, with bookkeeping."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from minnn import nn, randomness
from minnn.backends import backend_for
from minnn.backends.interface import Array
from minnn.data.batching import same_rows, shuffled, spans, take
from minnn.observe import note
from minnn.ops import checks
from minnn.ops.losses import labels_out_of_range
from minnn.optim import Optimizer
from minnn.tensor import Operand, Tensor
from minnn.training.measure import Loss, checked_loss, evaluate, mode
from minnn.training.progress import progress_bar

if TYPE_CHECKING:
    from minnn.training.replay import Replay


@dataclass
class History:
    """One entry per epoch in each list. Without validation data, the ``val_`` lists stay empty."""

    loss: list[float] = field(default_factory=list)  #: The mean training loss over the rows.
    val_loss: list[float] = field(default_factory=list)  #: The loss on the validation data.
    val_accuracy: list[float | None] = field(default_factory=list)  #: None for regression.
    seconds: list[float] = field(default_factory=list)  #: Training time, without validation.


def fit(
    model: nn.Layer,
    x: Operand,
    y: Operand,
    *,
    loss: Loss,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int,
    validation: tuple[Operand, Operand] | None = None,
    progress: bool = True,
) -> History:
    """Train on shuffled batches of (x, y), which must be on the model's device.

    ``loss`` is any function of (outputs, targets). ``validation`` is a pair (x, y) to measure
    after each epoch. Raises FloatingPointError if the loss stops being a finite number.
    """
    trainer = Trainer(model, x, y, loss, optimizer, batch_size, validation)
    for epoch in range(1, checks.count("fit", "epochs", epochs, least=0) + 1):
        trainer.epoch(epoch, epochs, progress)
    return trainer.history


class Trainer:
    """``fit`` an epoch at a time, for a caller that has things to do in between."""

    def __init__(
        self,
        model: nn.Layer,
        x: Operand,
        y: Operand,
        loss: Loss,
        optimizer: Optimizer,
        batch_size: int,
        validation: tuple[Operand, Operand] | None = None,
    ) -> None:
        if isinstance(optimizer, type) or not hasattr(optimizer, "zero_grad"):
            raise TypeError(
                f"fit: optimizer must be made from the model, as in optim.SGD(model.parameters(), "
                f"lr=0.1); got {optimizer!r}"
            )
        self.model, self.loss, self.optimizer = model, checked_loss(loss), optimizer
        self.data = same_rows("fit", x, y)
        self.rows, self.device = len(self.data[0]), self.data[0].device
        if not self.rows:
            raise ValueError("fit: there are no rows to train on")
        self.spans = spans(self.rows, checks.count("fit", "batch_size", batch_size))
        self.validation = None
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise TypeError("fit: validation is a pair (x, y); minnn.data.split makes one")
            self.validation = same_rows("fit(validation=)", *validation)
            checks.same_device("fit(validation=)", self.device, self.validation[0].device)
        self.history = History()
        self.step_losses = np.zeros(0)  # those of the latest epoch
        self._backend = backend_for(self.device)
        self._labels_checked = False
        self._losses: Array = None
        self._replay: Replay | None = None

    def step(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The four lines at the heart of all training."""
        self.optimizer.zero_grad()
        outputs = self.model(inputs)
        loss = self.loss(outputs, targets)
        if not self._labels_checked:
            self._check_labels(outputs, loss)
        loss.backward()
        self.optimizer.step()
        return loss

    def epoch(self, number: int, of: int, progress: bool) -> None:
        """Go once through the data, and add an entry to ``history``."""
        start = time.perf_counter()
        with progress_bar(f"epoch {number}/{of}", len(self.spans), progress) as (tick, remark):
            with mode(self.model, training=True):
                self._steps(shuffled(self.rows, self.device), tick)
            self.step_losses = np.array(self._backend.to_host(self._losses))
            sizes = [span.stop - span.start for span in self.spans]
            with np.errstate(all="ignore"):
                loss = float(np.average(self.step_losses, weights=sizes))
            if not math.isfinite(loss):
                raise FloatingPointError(
                    f"fit: the loss became {'NaN' if math.isnan(loss) else 'infinite'} in epoch "
                    f"{number}. Most often the learning rate is too high: try a tenth of it. To "
                    "find the op at fault, train a fresh model inside `with minnn.detect_nan():`"
                )
            self.history.loss.append(loss)
            self.history.seconds.append(time.perf_counter() - start)
            remark(f"loss {loss:.4f}{self._validate()}")

    def _steps(self, order: Array, tick: Callable[[], object]) -> None:
        def eagerly(position: int) -> None:
            loss = self.step(*take(self.data, order[self.spans[position]]))._array
            # The losses stay on the device until the epoch ends: reading one makes a GPU wait.
            if self._losses is None:
                self._losses = self._backend.full((len(self.spans),), 0, loss.dtype, self.device)
            self._backend.copy_into(self._losses[position, ...], loss.reshape(()))
            tick()

        keys_before = randomness.stream.keys_used
        eagerly(0)
        middle = self.spans[1:-1]
        if replay := self._replay_after(randomness.stream.keys_used - keys_before):
            rows = order[middle[0].start : middle[-1].stop]
            replay.run(self.step, rows.reshape((len(middle), rows.size // len(middle))), tick)
        for position in range(1 + len(middle) if replay else 1, len(self.spans)):
            eagerly(position)

    def _replay_after(self, keys_per_step: int) -> Replay | None:
        """What runs the steps between the first and the last (which may be short), on a device."""
        if self.device == "cpu" or len(self.spans) < 4:
            return None
        from minnn.training.replay import Replay, obstacle  # the CPU never imports numba

        if reason := obstacle(self.model, self.loss, self.optimizer, self.data):
            note(f"fit ran every step eagerly, because {reason}")
            return None
        note("fit recorded one step and replayed it; replayed launches count under no op")
        self._replay = self._replay or Replay(
            self.model, self.optimizer, self.data, self._losses[1:], keys_per_step
        )
        return self._replay

    def _validate(self) -> str:
        if self.validation is None:
            return ""
        result = evaluate(self.model, *self.validation, loss=self.loss)
        assert result.loss is not None
        self.history.val_loss.append(result.loss)
        self.history.val_accuracy.append(result.accuracy)
        accuracy = "" if result.accuracy is None else f", val accuracy {result.accuracy:.1%}"
        return f", val loss {result.loss:.4f}{accuracy}"

    def _check_labels(self, outputs: Tensor, loss: Tensor) -> None:
        """Only the first output tells how many classes there are. Check every label against it."""
        if not isinstance(loss, Tensor):
            raise TypeError(f"fit: the loss must return a Tensor, not {type(loss).__name__}")
        self._labels_checked = True
        if loss._node is not None and loss._node.name in ("cross_entropy", "nll_loss"):
            for _, y in filter(None, (self.data, self.validation)):
                if y.ndim == 1 and y.size and isinstance(outputs, Tensor):
                    labels = y._read()
                    if labels.min() < 0 or labels.max() >= outputs.shape[-1]:
                        raise labels_out_of_range(outputs.shape[-1])
