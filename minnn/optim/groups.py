"""Parameter groups: dicts of ``"params"`` and of the settings that differ for those."""

import inspect
from collections.abc import Sequence
from typing import Any

from minnn.tensor import Tensor

type Optimizer = Any  # optimizer.py imports this file, so this file cannot import that class


def checked_groups(kind: type, given: Sequence[Any]) -> list[dict[str, Any]]:
    known, groups = {"name", *inspect.signature(kind).parameters}, []
    for group in given:
        if not isinstance(group, dict) or not {"params"} <= group.keys() <= known:
            raise TypeError(
                f"{kind.__name__}: a group is a dict with params, and of {sorted(known)}"
            )
        params = [group["params"]] if isinstance(group["params"], Tensor) else group["params"]
        groups.append(group | {"params": list(dict.fromkeys(params))})
    everything = [parameter for group in groups for parameter in group["params"]]
    if len(set(everything)) < len(everything):
        raise ValueError(f"{kind.__name__}: a parameter is in two groups; take it out of one")
    return groups


def by_group(optimizer: Optimizer) -> list[Optimizer]:
    """An optimizer for each group, with that group's settings. They share the whole one's state."""
    parts = []
    for group in optimizer._groups or [{}]:
        parts.append(object.__new__(type(optimizer)))
        vars(parts[-1]).update(vars(optimizer) | group | {"_groups": ()})
    return parts


def step_groups(optimizer: Optimizer) -> None:
    grads = optimizer._gradients()
    for part in by_group(optimizer):
        if grads.keys() & part.params:
            part.step()
    optimizer.steps += 1
