"""Which steps of ``fit`` may be replayed, and what they carry and are given.

``backends/runtime/replay.py`` explains replay itself.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minnn import nn, optim, randomness
from minnn.backends import backend_for, runtime_for
from minnn.backends.interface import Array
from minnn.backends.runtime.replay import NotRepeatableError, Replay
from minnn.data.batching import take
from minnn.functional import losses as own
from minnn.observe import observers
from minnn.tensor import Tensor


def _methods(module: Any, base: type, *names: str) -> dict[type, list[Any]]:
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    return {c: [getattr(c, name) for name in names] for c in classes if issubclass(c, base)}


#: minnn's own code does the same at every step. Other code may branch, count or print.
OWN_LAYERS = _methods(nn, nn.Layer, "forward")
OWN_OPTIMIZERS = _methods(optim, optim.Optimizer, "step", "zero_grad")
OWN_LOSSES = (
    own.cross_entropy, own.nll_loss, own.mse_loss, own.binary_cross_entropy,
    own.binary_cross_entropy_with_logits,
)  # fmt: skip


def foreign_code(model: nn.Layer, loss: Any, optimizer: Any) -> str | None:
    """What part of a step is not minnn's own, if any."""
    for layer in model._layers() + (loss._layers() if isinstance(loss, nn.Layer) else []):
        if OWN_LAYERS.get(type(layer)) != [getattr(layer.forward, "__func__", None)]:
            return f"the layer {type(layer).__name__} has code that is not minnn's"
    if not isinstance(loss, nn.Layer) and not any(loss is each for each in OWN_LOSSES):
        return f"the loss {getattr(loss, '__name__', type(loss).__name__)} is not minnn's"
    if type(optimizer) not in OWN_OPTIMIZERS:
        return f"the optimizer {type(optimizer).__name__} has code that is not minnn's"
    return None


def obstacle(model: nn.Layer, optimizer: Any, data: Sequence[Tensor]) -> str | None:
    """Why the step that has just been taken cannot be replayed, whatever the user promises."""
    methods = [getattr(each, "__func__", None) for each in (optimizer.step, optimizer.zero_grad)]
    if methods not in OWN_OPTIMIZERS.values():
        return f"the optimizer {type(optimizer).__name__} has a step that is not minnn's"
    if optimizer._groups:
        return "the optimizer has parameter groups"
    tensors = {*data, *model._tensors(state_only=True).values()}
    if {tensor for tensor in tensors if tensor.requires_grad} - set(optimizer.params):
        return "a tensor that the optimizer does not hold is collecting gradients"
    trained = _trained(optimizer)
    if len({(optimizer._updates[p], p.dtype) for p in trained}) > 1:
        return "the parameters differ in type, or in how often they have been updated"
    if len({tensor.device for tensor in (*tensors, *trained)}) > 1:
        return "the model is on several devices"
    return None


def watched_closely() -> bool:
    return any(observer.needs_every_op for observer in observers())


class ReplayedSteps:
    """The steps of an epoch between its first and its last, which all have the same shapes."""

    def __init__(
        self,
        layers: list[nn.Layer],
        loss_of: Callable[[Tensor, Tensor], Tensor],
        optimizer: optim.Optimizer,
        data: Sequence[Tensor],
        losses: Array,
        keys_per_step: int,
        check: bool,
    ) -> None:
        self.layers, self.loss_of, self.optimizer, self.data = layers, loss_of, optimizer, data
        self.keys_per_step, self.trained = keys_per_step, _trained(optimizer)
        self.device, self.backend = data[0].device, backend_for(data[0].device)
        self.replay = Replay(self.backend, runtime_for(self.device), losses, check)

    def run(self, rows: Array, tick: Callable[[], object]) -> None:
        """Take one step for each row of ``rows``, which is (steps, batch size)."""
        steps, optimizer = rows.shape[0], self.optimizer
        self.replay.load(self._carried(), [rows, self._settings(steps), self._keys(steps)])
        try:
            for _ in range(steps):
                self.replay.advance(self.step)
                tick()
        except NotRepeatableError as error:
            raise ValueError(
                f"fit: replay=True promises a step that does the same every time, but {error}. "
                "Leave replay=True out, or keep that out of forward and out of the loss"
            ) from None
        finally:
            self._carry(self.replay.unload())
            optimizer.zero_grad()  # the gradients lie in the record's own memory
            taken = self.replay.steps_taken()  # now count what their Python would have counted
            optimizer.steps += taken
            for parameter in self.trained:
                optimizer._updates[parameter] += taken
            randomness.stream().keys_used += taken * self.keys_per_step

    def step(self, carried: list[Array], given: list[Array]) -> tuple[list[Array], Array]:
        """The usual step, except that it is handed its rows, its settings and its random keys."""
        rows, settings, keys = given
        self._carry(carried)
        before = self._side_effects()
        self.optimizer.zero_grad()
        with randomness.given_keys.set(_one_by_one(keys)):
            loss = self.loss_of(*take(self.data, rows))
        loss.backward()
        rule = self.optimizer._rule(0.0, 1)
        rule = rule._replace(settings=[settings[n] for n in range(settings.size)])
        for parameter, grad in self.optimizer._gradients().items():
            self.optimizer._update(parameter, grad, rule)
        if self.replay.check and self._side_effects() != before:
            raise NotRepeatableError("it draws random numbers on the host, or collects tensors")
        return self._carried(), loss._array

    def _tensors(self) -> list[Tensor]:
        held = [t for layer in self.layers for t in layer._tensors(state_only=True).values()]
        return list(dict.fromkeys([*held, *self.trained]))

    def _carried(self) -> list[Array]:
        state = [array for p in self.trained for array in self.optimizer._state[p]]
        return [tensor._array for tensor in self._tensors()] + state

    def _carry(self, arrays: list[Array]) -> None:
        each = iter(arrays)
        for tensor in self._tensors():
            tensor._array = next(each)
        for parameter in self.trained:
            self.optimizer._state[parameter] = [
                next(each) for _ in self.optimizer._state[parameter]
            ]

    def _side_effects(self) -> tuple[Any, ...]:
        """What a step may change without a launch, and a replay therefore would not."""
        return randomness.get_state()["generator"], [len(x._tensors()) for x in self.layers]

    def _settings(self, steps: int) -> Array:
        optimizer, first = self.optimizer, self.trained[0]
        rates = [optimizer._rate_at(optimizer.steps + n) for n in range(steps)]
        rules = [
            optimizer._rule(lr, t) for t, lr in enumerate(rates, optimizer._updates[first] + 1)
        ]
        table = np.array([rule.settings for rule in rules], first.dtype)
        return self.backend.from_host(table, self.device)

    def _keys(self, steps: int) -> Array:
        stream = randomness.stream()
        keys = [stream.key(stream.keys_used + n) for n in range(steps * self.keys_per_step)]
        table = np.array(keys, np.uint32).reshape(steps, self.keys_per_step)
        return self.backend.from_host(table, self.device)


def _trained(optimizer: optim.Optimizer) -> list[Tensor]:
    return [parameter for parameter in optimizer.params if parameter._grad is not None]


def _one_by_one(keys: Array) -> Any:
    yield from (keys[n] for n in range(keys.size))
    raise NotRepeatableError("one step needed more dropout masks than another")
