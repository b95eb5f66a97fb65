"""What all optimizers share: the parameters, the learning rate, the state and the checks."""

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from minnn import autograd, errors
from minnn.backends import backend_for
from minnn.backends.interface import Array, Formula
from minnn.nn.layer import array_for, zeroed
from minnn.observe import watched
from minnn.ops.layout import move
from minnn.optim.groups import by_group, checked_groups, step_groups
from minnn.optim.schedules import Schedule
from minnn.tensor import Operand, Tensor, as_tensor, wrap


class Rule(NamedTuple):
    """One update: ``formula(weight, grad, *state, *settings)`` gives the new weight, and then
    the new state if it keeps any."""

    formula: Formula
    state: tuple[str, ...]  # the names of the arrays that it keeps for each parameter
    settings: Sequence[Any]  # numbers, such as the learning rate
    weight_decay: float


class Optimizer:
    """Updates ``params`` from their gradients. To write your own, override ``step``.

    ``lr`` is a number, which can be set at any time, or a function of ``steps``. As in PyTorch,
    ``params`` may be a list of groups such as ``{"params": head.parameters(), "lr": 0.1}``.
    """

    _groups: Sequence[dict[str, Any]] = ()  # see groups.py
    _schedulers: Sequence[dict[str, Any]] = ()  # see lr_scheduler.py

    def __init__(self, params: Iterable[Tensor], lr: float | Schedule) -> None:
        #: The tensors to update, each once.
        self.params = _checked_parameters(self, params)
        self.lr = lr if callable(lr) else check_setting("lr", lr)
        #: How many times ``step`` has run.
        self.steps = 0
        self._updates = dict.fromkeys(self.params, 0)  # the steps in which each had a gradient
        self._state: dict[Tensor, list[Array]] = {}
        self._made_at: float = next(autograd.clock)  # lets `fit` notice a layer that came later

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, so that the next ``backward`` starts afresh."""
        for parameter in self.params:
            parameter._grad = None if set_to_none else zeroed(parameter._grad)

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        if self._groups:
            return step_groups(self)
        lr = self.rate
        for parameter, grad in self._gradients().items():
            self._update(parameter, grad, self._rule(lr, self._updates[parameter] + 1))
            self._updates[parameter] += 1
        self.steps += 1

    def _rule(self, lr: float, t: int) -> Rule:
        """How to make a parameter's update number ``t``, counted from 1."""
        raise NotImplementedError(
            f"{type(self).__name__} needs a step(self) method of its own; and for a state_dict, "
            "that too (minnn.save needs none)"
        )

    def _update(self, parameter: Tensor, grad: Tensor, rule: Rule) -> None:
        weight, slope = parameter._array, grad._array
        backend = backend_for(weight.device)
        if rule.weight_decay:
            slope = backend.map(decayed, slope, weight, weight.dtype.type(rule.weight_decay))
        update = watched("update", type(self).__name__, backend.update)
        new = update(rule.formula, weight, slope, self._state_of(parameter, rule), rule.settings)
        parameter._array, *self._state[parameter] = new  # this is where the model learns
        grad._spent = True

    def _state_of(self, parameter: Tensor, rule: Rule) -> list[Array]:
        """The state starts at zero, and follows its parameter to any device."""
        weight, state = parameter._array, self._state.get(parameter, [])
        if len(state) != len(rule.state):
            return [backend_for(weight.device).full_like(weight, 0) for _ in rule.state]
        return [move(each, weight.device) for each in state]

    def _gradients(self) -> dict[Tensor, Tensor]:
        grads = {each: each._grad for each in self.params if each._grad is not None}
        if not grads:
            raise RuntimeError(errors.NO_GRADIENTS)
        if any(grad._spent for grad in grads.values()):  # zero_grad() was forgotten
            raise RuntimeError(errors.SPENT_GRADIENTS)
        return grads

    @property
    def rate(self) -> float:
        """The learning rate of the next step."""
        return self._rate_at(self.steps)

    @property
    def param_groups(self) -> list[MutableMapping[str, Any]]:
        """The settings of each group, to read and to change. Without groups, there is one."""
        return [ChainMap(group, vars(self)) for group in self._groups] or [vars(self)]

    def _rate_at(self, step: int) -> float:
        return check_setting("lr", self.lr(step) if callable(self.lr) else self.lr)

    # Saving and loading

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a deep copy has the state on the host, and its next step moves it back."""
        state = {key: [move(each, "cpu") for each in kept] for key, kept in self._state.items()}
        return vars(self) | {"_state": state, "_made_at": math.inf}

    def _rules(self) -> list[tuple[Tensor, Rule]]:
        return [(p, part._rule(0.0, 1)) for part in by_group(self) for p in part.params]

    def state_dict(self) -> dict[str, Tensor]:
        """The counters and the state as they are now, named by position: ``"0.velocity"``."""
        state = {"steps": Tensor(self.steps)}
        for position, (parameter, rule) in enumerate(self._rules()):
            state[f"{position}.updates"] = Tensor(self._updates[parameter])
            for name, array in zip(rule.state, self._state_of(parameter, rule), strict=True):
                state[f"{position}.{name}"] = wrap(array)
        return state

    def load_state_dict(self, state: Mapping[str, Operand]) -> None:
        """Take up what ``state_dict`` returned, or raise and change nothing."""
        expected = Optimizer.state_dict(self).keys()
        if state.keys() != expected:
            raise ValueError(
                f"this state is for another optimizer: it lacks {sorted(expected - state.keys())} "
                f"and has {sorted(state.keys() - expected)} in excess"
            )
        arrays = {
            p: [array_for(f"{n}.{name}", p, state[f"{n}.{name}"]) for name in rule.state]
            for n, (p, rule) in enumerate(self._rules())
        }
        updates = {p: int(as_tensor(state[f"{n}.updates"])) for n, p in enumerate(self.params)}
        self.steps, self._updates, self._state = int(as_tensor(state["steps"])), updates, arrays


def decayed(grad: Array, weight: Array, weight_decay: Array) -> Array:
    """Weight decay adds the gradient of ``weight_decay / 2 * weight**2``, a pull toward zero."""
    return grad + weight_decay * weight


def check_setting(name: str, value: Any, below: float = math.inf) -> float:
    if isinstance(value, str) or not 0 <= (number := float(value)) < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be a number, 0 or more and {limit}, got {value!r}")
    return number


def _checked_parameters(optimizer: Optimizer, given: Iterable[Any]) -> list[Tensor]:
    name = type(optimizer).__name__
    if isinstance(given, Tensor) or callable(given):
        raise TypeError(f"{name}: pass model.parameters(), or a list of tensors such as [w]")
    params = list({id(each): each for each in given}.values())
    if not params:
        raise ValueError(f"{name}: there are no parameters; wrap weights in nn.Parameter")
    if isinstance(params[0], dict):
        return _grouped(optimizer, params)
    for p in params:
        if not isinstance(p, Tensor) or p.dtype == np.float16 or (p._node and p._node.parents):
            _adopt_or_refuse(name, p)
    return params


def _grouped(optimizer: Optimizer, given: list[Any]) -> list[Tensor]:
    kind = type(optimizer)
    if kind.step is not Optimizer.step:
        raise TypeError(f"{kind.__name__} has its own step, so give each group its own optimizer")
    optimizer._groups = checked_groups(kind, given)
    for group in optimizer._groups:
        for name, value in group.items():
            if isinstance(value, int | float):
                check_setting(name, value, below=1 if name == "momentum" else math.inf)
    return _checked_parameters(optimizer, [p for each in optimizer._groups for p in each["params"]])


def _adopt_or_refuse(name: str, given: Any) -> None:
    """Deal with something that is not a plain weight."""
    if not isinstance(given, Tensor):
        raise TypeError(
            f"{name}: pass model.parameters(), not {type(given).__name__}s; join two models' "
            "lists with +"
        )
    if given.dtype == np.float16:
        raise TypeError(
            f"{name}: float16 is for storage, and rounds small steps away; train "
            "nn.Parameter(values, 'float32')"
        )
    if not given._is_leaf():
        raise ValueError(
            f"{name}: this tensor is the result of arithmetic, so it cannot be trained; "
            "do the arithmetic first, as in nn.Parameter(minnn.normal(shape) * 0.1)"
        )
    given._become_leaf()  # it is a moved copy of a leaf, and from now on independent of that one
