"""Bringing an older checkpoint up to today's format. docs/checkpoints.md lists the differences."""

from typing import Any

from minnn.optim import Adam, Optimizer


def from_version_1(state: Any, optimizer: Optimizer) -> Any:
    """Version 1 kept Adam's m and v divided by ``1 - beta``, as ``grads`` and ``squares``.

    The optimizer already has the file's betas. A user's optimizer may be a subclass of Adam, or
    hold one, and may have put its state anywhere in its own.
    """
    adams = [each for each in (optimizer, *vars(optimizer).values()) if isinstance(each, Adam)]
    if adams and type(state) in (list, tuple):
        return type(state)(from_version_1(each, optimizer) for each in state)
    if not adams or not isinstance(state, dict):
        return state
    beta1, beta2 = adams[0].betas
    migrated = {}
    for name, value in state.items():
        position, _, kind = str(name).rpartition(".")
        if kind in ("grads", "squares") and f"{position}.updates" in state:
            moment, beta = ("m", beta1) if kind == "grads" else ("v", beta2)
            migrated[f"{position}.{moment}"] = (1 - beta) * value
        else:
            migrated[name] = from_version_1(value, optimizer)
    return migrated
