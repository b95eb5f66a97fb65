"""What it takes to go on with training exactly: the optimizer and the random state."""

import inspect
import math
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from minnn import randomness
from minnn.checkpoint.file import Arrays, Record
from minnn.checkpoint.migrate import from_version_1
from minnn.nn import Layer
from minnn.optim import Optimizer
from minnn.tensor import Tensor

OPTIMIZER = "optimizer/"  # no attribute's name has a slash, so no layer's tensor can start so


def _parameter_names(optimizer: Optimizer, model: Layer) -> list[str]:
    names = {tensor: name for name, tensor in reversed(model._tensors(state_only=True).items())}
    if not names.keys() >= set(optimizer.params):
        raise ValueError(
            "the optimizer trains tensors that are not in this model; make it from "
            "model.parameters(), and make any other trained tensor an attribute of the model"
        )
    return [names[parameter] for parameter in optimizer.params]


def _overrides(optimizer: Optimizer, method: str) -> bool:
    return getattr(type(optimizer), method) is not getattr(Optimizer, method)


def describe(optimizer: Optimizer, model: Layer, arrays: Arrays) -> Record:
    """The optimizer's part of the record. Its arrays are added to ``arrays``."""
    kind, pack = type(optimizer).__name__, partial(_pack, optimizer.params, arrays)
    record: Record = {"kind": kind, "parameters": _parameter_names(optimizer, model)}
    if callable(optimizer.lr):
        record["scheduled_rate"] = optimizer.rate
    if _overrides(optimizer, "_rule") or _overrides(optimizer, "state_dict"):
        state = optimizer.state_dict().items()
        record["state"] = {name: pack(f"{OPTIMIZER}state/{name}", value) for name, value in state}
    # Settings are attributes, and so is whatever a user's own `step` remembers.
    record["attributes"] = {}
    for name, value in vars(optimizer).items():
        is_function = inspect.isroutine(value) or isinstance(value, partial)
        is_schedule = name == "lr" and callable(value)
        if name in ("params", "_state", "_updates", "_made_at") or is_function or is_schedule:
            continue
        if name == "_groups" and any(callable(group.get("lr")) for group in value):
            raise TypeError("save: a group's lr is a function; use optim.lr_scheduler.LambdaLR")
        try:
            record["attributes"][name] = pack(f"{OPTIMIZER}attributes/{name}", value)
        except TypeError as error:
            if not _overrides(optimizer, "state_dict"):
                raise TypeError(
                    f"save: cannot save {kind}.{name}: {error}; or else give {kind} its own "
                    "state_dict() and load_state_dict(state)"
                ) from None
    return record


def resume(
    model: Layer, optimizer: Optimizer, record: Record, arrays: Arrays, undo: ExitStack
) -> None:
    if "optimizer" not in record:
        raise ValueError("it was saved without an optimizer; load only the model from it")
    saved = record["optimizer"]
    _check_same_optimizer(optimizer, model, saved)
    undo.callback(randomness.set_state, randomness.get_state())
    randomness.set_state(record["random"])

    attributes, unpack = vars(optimizer), partial(_unpack, optimizer.params, arrays)
    undo.callback(attributes.update, dict(attributes))
    undo.callback(attributes.clear)  # callbacks run last first
    attributes.update({name: unpack(value) for name, value in saved["attributes"].items()})
    # A schedule is code, so it is not in the file. All we can do is see whether it looks the same.
    if (rate := saved.get("scheduled_rate")) is not None and not (
        callable(optimizer.lr) and math.isclose(optimizer.rate, rate)
    ):
        raise ValueError(
            f"it was saved with a schedule that gives lr {rate:g} at step {optimizer.steps}; give "
            "the optimizer that same schedule, and set optimizer.lr after loading to change it"
        )
    if "state" in saved:
        state = {name: unpack(value) for name, value in saved["state"].items()}
        optimizer.load_state_dict(
            from_version_1(state, optimizer) if record["version"] == 1 else state
        )


def _check_same_optimizer(optimizer: Optimizer, model: Layer, saved: Record) -> None:
    """State is matched by position, so equal shapes would hide a mix-up."""
    if saved["kind"] != (kind := type(optimizer).__name__):
        raise ValueError(
            f"it holds the state of {saved['kind']}, not of {kind}; "
            "use the same kind of optimizer, or load only the model"
        )
    if saved["parameters"] != (names := _parameter_names(optimizer, model)):
        raise ValueError(
            f"its optimizer trained {saved['parameters']}, but this one trains {names}; "
            "give it the same parameters in the same order, or load only the model"
        )
    for name, what in {"_groups": "parameter groups", "_schedulers": "lr_schedulers"}.items():
        had, has = (
            len(saved["attributes"].get(name, ["list", []])[1]),
            len(getattr(optimizer, name)),
        )
        if had != has:
            raise ValueError(
                f"its optimizer had {had} {what}, but this one has {has}; make them as they were "
                "before you load, or load only the model"
            )


def _pack(params: list[Tensor], arrays: Arrays, name: str, value: Any) -> Any:
    """``value`` for JSON: itself if it is plain, and otherwise a pair [kind, content]."""
    pack = partial(_pack, params, arrays)
    if isinstance(value, Tensor):
        if value in (positions := {parameter: n for n, parameter in enumerate(params)}):
            return ["parameter", positions[value]]
        arrays[name] = value._read()
        return ["tensor", name]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        arrays[name] = np.asarray(value)
        return ["array" if isinstance(value, np.ndarray) else "scalar", name]
    if isinstance(value, str | int | float | None):
        return value
    if type(value) in (list, tuple):
        return [type(value).__name__, [pack(f"{name}/{n}", each) for n, each in enumerate(value)]]
    if type(value) is dict:
        return ["dict", pack(name, list(value.items()))]
    raise TypeError(
        f"a checkpoint cannot hold a {type(value).__name__}. Keep state in numbers, text, tensors, "
        "NumPy arrays, and plain lists, tuples and dicts of them"
    )


def _unpack(params: list[Tensor], arrays: Arrays, packed: Any) -> Any:
    unpack = partial(_unpack, params, arrays)
    match packed:
        case ["parameter", position]:
            return params[position]
        case ["tensor", name]:
            return Tensor(arrays[name], arrays[name].dtype, params[0].device)
        case ["array", name]:
            return arrays[name]
        case ["scalar", name]:
            return arrays[name][()]
        case ["list", items]:
            return [unpack(item) for item in items]
        case ["tuple", items]:
            return tuple(unpack(item) for item in items)
        case ["dict", pairs]:
            return dict(unpack(pairs))
    return packed
