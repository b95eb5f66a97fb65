"""What all optimizers share: the parameters, the learning rate, the state and the checks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minnn.backends import backend_for
from minnn.backends.cpu.tuning import tuned
from minnn.backends.interface import Array, Formula
from minnn.nn.layer import like
from minnn.observe import observers, watched
from minnn.ops.layout import move
from minnn.optim.schedules import Schedule
from minnn.tensor import Operand, Tensor, as_tensor, wrap


class Rule(NamedTuple):
    """One update: ``formula(new, weight, grad, *state, *settings)``."""

    formula: Formula
    state: tuple[str, ...]  # the names of the arrays kept for each parameter
    settings: Sequence[Any]


class Optimizer:
    """Updates ``params`` from their gradients. To write your own, override ``step``.

    ``lr`` is a number, which can be set at any time, or a function of ``steps``.
    """

    def __init__(self, params: Iterable[Tensor], lr: float | Schedule) -> None:
        name = type(self).__name__
        if isinstance(params, Tensor) or callable(params):
            raise TypeError(f"{name}: pass model.parameters(), or a list of tensors such as [w]")
        #: The tensors to update, each once.
        self.params = list({id(each): each for each in params}.values())
        if not self.params:
            raise ValueError(f"{name}: there are no parameters; wrap weights in nn.Parameter")
        for parameter in self.params:
            if not isinstance(parameter, Tensor):
                raise TypeError(
                    f"{name}: pass model.parameters(), not {type(parameter).__name__}s; join two "
                    "models' lists with +, and give each learning rate its own optimizer"
                )
            if parameter.dtype == np.float16:
                raise TypeError(
                    f"{name}: float16 is for storage, and rounds small steps away; train "
                    "nn.Parameter(values, 'float32')"
                )
            if parameter.requires_grad and not parameter._is_leaf():
                raise ValueError(
                    f"{name}: this tensor is the result of arithmetic, so it cannot be trained; "
                    "do the arithmetic first, as in nn.Parameter(minnn.normal(shape) * 0.1)"
                )
        for parameter in self.params:
            if parameter._node is not None and parameter._node.parents:  # a moved copy
                parameter._become_leaf()
        self.lr = lr if callable(lr) else check_setting("lr", lr)
        #: How many times ``step`` has run.
        self.steps = 0
        self._updates = dict.fromkeys(self.params, 0)  # the steps in which each had a gradient
        self._state: dict[Tensor, list[Array]] = {}

    @property
    def rate(self) -> float:
        """The learning rate of the next step."""
        return self._rate_at(self.steps)

    def _rate_at(self, step: int) -> float:
        return check_setting("lr", self.lr(step) if callable(self.lr) else self.lr)

    def _rule(self, lr: float, update: int) -> Rule:
        """How to make a parameter's update number ``update``, counted from 1."""
        raise NotImplementedError(
            f"{type(self).__name__} needs a step(self) method of its own; and for a state_dict, "
            "that too (minnn.save needs none)"
        )

    def zero_grad(self) -> None:
        """Forget the gradients, so that the next ``backward`` starts afresh."""
        for parameter in self.params:
            parameter._grad = None

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        lr = self.rate
        work = watched("update", type(self).__name__, self._update) if observers else self._update
        for (update, _, _), parameters in self._alike().items():
            arrays = tuned().run(work, self._rule(lr, update + 1), parameters)
            for parameter, array in zip(parameters, arrays):  # noqa: B905 (one each)
                parameter._array, parameter._grad._spent = array, True  # type: ignore[union-attr]
                self._updates[parameter] = update + 1
        self.steps += 1
        if self.steps % 100 == 0:
            self._forget_faded_state()

    def _alike(self) -> dict[tuple[int, Any, str], list[Tensor]]:
        """The parameters to update, in groups that one kernel launch can serve."""
        groups: dict[tuple[int, Any, str], list[Tensor]] = {}
        for parameter in self.params:
            if parameter._grad is None:
                continue
            if parameter._grad._spent:
                raise RuntimeError(
                    "step: these gradients were already used by the last step. Call "
                    "optimizer.zero_grad() before each backward(), or they keep adding up"
                )
            key = self._updates[parameter], parameter._array.dtype, parameter._array.device
            groups.setdefault(key, []).append(parameter)
        if not groups:
            raise RuntimeError(
                "step: no parameter has a gradient. Call loss.backward() after zero_grad() and "
                "before step(), and check that the optimizer was given this model's parameters"
            )
        return groups

    def _update(self, rule: Rule, parameters: list[Tensor]) -> list[Array]:
        device = parameters[0]._array.device
        backend, (formula, names, settings) = backend_for(device), rule
        groups, new = [], []
        for parameter in parameters:
            weight, grad = parameter._array, parameter._grad._array  # type: ignore[union-attr]
            state = self._state.get(parameter, ())
            if len(state) != len(names):
                state = self._state[parameter] = [backend.full_like(weight, 0) for _ in names]
            elif state and state[0].device != device:  # the layer has moved
                state = self._state[parameter] = [move(each, device) for each in state]
            new.append(backend.empty_like(weight))
            groups.append((new[-1], weight, grad, *state))
        backend.map_in_place(formula, groups, *settings)
        return new

    def _forget_faded_state(self) -> None:
        """A dead unit's momentum fades into denormal numbers, which many CPUs compute slowly."""
        for state in self._state.values():
            for array in state:
                if array.device == "cpu":
                    array *= np.abs(array) > 1e-30

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a deep copy has the state on the host, and its next step moves it back."""
        state = {key: [move(each, "cpu") for each in kept] for key, kept in self._state.items()}
        return vars(self) | {"_state": state}

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of the counters and the state, named by position: ``"0.velocity"``."""
        state = {"steps": Tensor(self.steps)}
        names = self._rule(0.0, 1).state
        for position, parameter in enumerate(self.params):
            state[f"{position}.updates"] = Tensor(self._updates[parameter])
            kept = self._state.get(parameter) or [None] * len(names)
            for name, array in zip(names, kept, strict=False):
                values = np.zeros(parameter.shape) if array is None else wrap(array)
                state[f"{position}.{name}"] = wrap(like(name, parameter, values))
        return state

    def load_state_dict(self, state: Mapping[str, Operand]) -> None:
        """Take up what ``state_dict`` returned, or raise and change nothing."""
        names, positions = self._rule(0.0, 1).state, range(len(self.params))
        expected = {"steps", *(f"{n}.{name}" for n in positions for name in ("updates", *names))}
        if state.keys() != expected:
            raise ValueError(
                f"this state is for another optimizer: it lacks {sorted(expected - state.keys())} "
                f"and has {sorted(state.keys() - expected)} in excess"
            )
        arrays = {
            parameter: [like(f"{n}.{name}", parameter, state[f"{n}.{name}"]) for name in names]
            for n, parameter in enumerate(self.params)
        }
        updates = {p: int(as_tensor(state[f"{n}.updates"])) for n, p in enumerate(self.params)}
        self.steps, self._updates, self._state = int(as_tensor(state["steps"])), updates, arrays


def check_setting(name: str, value: Any, below: float = math.inf) -> float:
    if isinstance(value, str) or not 0 <= (number := float(value)) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be a number, 0 or more and {limit}, got {value!r}")
    return number
