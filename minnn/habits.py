"""Answers for names that PyTorch has and minnn spells differently."""

from __future__ import annotations

from typing import NoReturn


class Instead:
    """An attribute that does not exist, and whose error says what to write."""

    def __init__(self, advice: str) -> None:
        self.advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no .{self.name}: {self.advice}")


class TensorHabits:
    """What PyTorch users try on a tensor."""

    __slots__ = ()

    cuda = Instead('write x = x.to_device("cuda")')
    cpu = Instead("write x = x.to_host()")
    to = Instead("write x = x.to_device(device), or x = x.astype(dtype)")
    view = Instead("write x.reshape(...)")


class LayerHabits:
    """What PyTorch users try on a layer."""

    cuda = Instead('write model.to_device("cuda")')
    cpu = Instead("write model.to_host()")
    to = Instead("write model.to_device(device)")
