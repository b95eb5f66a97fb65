"""``fit``: the training loop that you would write by hand, with bookkeeping."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from minnn import nn, randomness
from minnn.backends import backend_for
from minnn.backends.interface import Array
from minnn.data.batching import same_rows, shuffled, spans, take
from minnn.observe import note
from minnn.ops import checks
from minnn.optim import Optimizer
from minnn.tensor import Operand, Tensor
from minnn.training import sanity
from minnn.training.measure import Loss, checked_loss, measure, mode
from minnn.training.progress import progress_bar
from minnn.training.replay import ReplayedSteps, foreign_code, obstacle, watched_closely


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
    replay: bool | None = None,
) -> History:
    """Train on shuffled batches of (x, y), which must be on the model's device.

    ``loss`` is any function of (outputs, targets). ``validation`` is a pair (x, y) to measure
    after each epoch. Raises FloatingPointError if the loss or a weight stops being finite.

    On every device but ``"cpu"``, a step that is all minnn's own code is recorded once and then
    replayed without Python. ``replay=True`` promises that your own layers and loss also do the
    same at every step, which ``fit`` checks by recording twice. ``replay=False`` never replays.
    """
    trainer = Trainer(model, x, y, loss, optimizer, batch_size, validation, replay)
    if checks.count("fit", "epochs", epochs, least=0) > 1 and getattr(
        optimizer, "_schedulers", False
    ):
        raise ValueError(
            "fit does not step an lr_scheduler. Call fit(epochs=1) and scheduler.step() in a loop, "
            "or give the optimizer a schedule such as lr=optim.cosine_decay(...)"
        )
    for epoch in range(1, epochs + 1):
        trainer.epoch(epoch, epochs, progress)
    if trainer.loss_name in sanity.CLASSIFYING:
        sanity.warn_if_guessing(
            trainer.step_losses, *trainer.data, steps=epochs * len(trainer.spans)
        )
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
        replay: bool | None = None,
    ) -> None:
        if not isinstance(replay, bool | None):
            raise TypeError(f"fit: replay is True, False or None, got {replay!r}")
        if isinstance(optimizer, type) or not hasattr(optimizer, "zero_grad"):
            raise TypeError(
                f"fit: optimizer must be made from the model, as in optim.SGD(model.parameters(), "
                f"lr=0.1); got {optimizer!r}"
            )
        self.model, self.loss, self.optimizer = model, checked_loss(loss), optimizer
        x, y = same_rows("fit", x, y)
        self.data, self.replay = (x, y), replay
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
        self.loss_name: str | None = None  # known after the first step
        self._backend = backend_for(self.device)
        self._losses: Array = None  # they stay on the device: reading one makes a GPU wait
        self._replayed: ReplayedSteps | None = None

    def step(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The four lines at the heart of all training."""
        self.optimizer.zero_grad()
        loss = self.loss(self.model(inputs), targets)
        loss.backward()
        self.optimizer.step()
        return loss

    def _first_step(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The same, with the checks that need to see one output and one gradient."""
        self.optimizer.zero_grad()
        outputs = self.model(inputs)
        loss = self.loss(outputs, targets)
        if not isinstance(loss, Tensor):
            raise TypeError(f"fit: the loss must return a Tensor, not {type(loss).__name__}")
        self.loss_name = sanity.loss_name(loss)
        if self.loss_name in ("cross_entropy", "nll_loss") and isinstance(outputs, Tensor):
            sanity.check_labels([y for _, y in filter(None, (self.data, self.validation))], outputs)
        loss.backward()
        sanity.check_optimizer(self.model, self.optimizer)
        self.optimizer.step()
        self._losses = self._backend.full((len(self.spans),), 0, loss.dtype, self.device)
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
            sanity.check_finite(loss, self.model, number)
            self.history.loss.append(loss)
            self.history.seconds.append(time.perf_counter() - start)
            remark(f"loss {loss:.4f}{self._validate()}")

    def _steps(self, order: Array, tick: Callable[[], object]) -> None:
        def in_python(position: int) -> None:
            step = self._first_step if self._losses is None else self.step
            loss = step(*take(self.data, order[self.spans[position]]))
            self._backend.copy_into(self._losses[position, ...], loss._array.reshape(()))
            tick()

        keys_before = randomness.stream().keys_used
        in_python(0)
        middle = self.spans[1:-1]  # the last batch may be short
        if replayed := self._replay_if_possible(randomness.stream().keys_used - keys_before):
            rows = order[middle[0].start : middle[-1].stop]
            replayed.run(rows.reshape((len(middle), rows.size // len(middle))), tick)
            if replayed.replay.has_read:
                note("fit ran every step eagerly, because the step reads a value")
            else:
                note("fit recorded one step and replayed it; replayed launches count under no op")
        for position in range(1 + len(middle) if replayed else 1, len(self.spans)):
            in_python(position)

    def _replay_if_possible(self, keys_per_step: int) -> ReplayedSteps | None:
        if self.device == "cpu" or len(self.spans) < 4 or self.replay is False:
            return None
        model, loss, optimizer = self.model, self.loss, self.optimizer
        reason = None if self.replay else foreign_code(model, loss, optimizer)
        reason = reason or obstacle(model, optimizer, self.data)
        if reason and self.replay:
            raise ValueError(f"fit: cannot replay, because {reason}; leave replay=True out")
        if watched_closely():
            reason = "a tool such as detect_nan or use_matmul has to see every op"
        if reason:
            note(f"fit ran every step eagerly, because {reason}")
            return None
        self._replayed = self._replayed or ReplayedSteps(
            [each for each in (model, loss) if isinstance(each, nn.Layer)],
            lambda inputs, targets: loss(model(inputs), targets),
            optimizer, self.data, self._losses[1:], keys_per_step, check=bool(self.replay),
        )  # fmt: skip
        return self._replayed

    def _validate(self) -> str:
        if self.validation is None:
            return ""
        result = measure(self.model, *self.validation, loss=self.loss, insist=False)
        assert result.loss is not None
        self.history.val_loss.append(result.loss)
        self.history.val_accuracy.append(result.accuracy)
        accuracy = "" if result.accuracy is None else f", val accuracy {result.accuracy:.1%}"
        return f", val loss {result.loss:.4f}{accuracy}"
