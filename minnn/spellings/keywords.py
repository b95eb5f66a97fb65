"""PyTorch's keyword arguments, for functions that have minnn's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

from minnn import randomness
from minnn.declarations import Device
from minnn.tensor import deliver

RENAMED = {
    "dim": "axis", "dims": "axis", "keepdim": "keepdims", "input": "x", "unbiased": "correction",
    "fill_value": "value", "end": "stop", "split_size": "size",
}  # fmt: skip
#: What minnn does anyway. Any other value is refused.
USUAL = {
    "groups": 1, "padding_mode": "zeros", "dilation": 1, "ceil_mode": False, "affine": True,
    "count_include_pad": True, "track_running_stats": True, "amsgrad": False, "centered": False,
    "return_indices": False, "align_corners": None,
}  # fmt: skip
#: These change no result.
HARMLESS = {"non_blocking", "pin_memory", "foreach", "fused", "stable"}


def device(name: str, index: int | None = None) -> Device:
    """A device's name. minnn uses one GPU, so ``"cuda:0"`` is ``"cuda"``."""
    return Device((f"{name}:{index}" if index else name).removesuffix(":0"))


class Generator:
    """Random numbers of its own, for ``generator=``."""

    def __init__(self, device: str = "cpu") -> None:
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Self:
        self.stream = randomness.Stream(seed)
        return self


def spelled[T](function: Callable[..., T]) -> Callable[..., T]:
    """``function``, which now also takes the keywords above, ``inplace=`` and ``generator=``."""
    known = functools.cache(lambda: inspect.signature(function).parameters)

    @functools.wraps(function)
    def call(*arguments: Any, **given: Any) -> Any:
        options: dict[str, Any] = {}
        for name, value in given.items():
            own = name if name in known() or RENAMED.get(name) not in known() else RENAMED[name]
            if own in options:
                raise TypeError(f"{function.__name__}: give {own}= once, under one of its names")
            if name in ("device", "dtype") and value is None:
                continue
            if own in known() or not (name in HARMLESS or (name in USUAL and USUAL[name] == value)):
                options[own] = device(value) if name == "device" else value
        if "size_average" in options:  # the name of ``reduction`` until 2018
            options["reduction"] = "sum" if options.pop("size_average") is False else "mean"
        if (generator := options.pop("generator", None)) is not None:
            with randomness.drawing_from(generator.stream):
                return call(*arguments, **options)
        if "inplace" in options and "inplace" not in known():
            out = arguments[0] if options.pop("inplace") else None
            return deliver(function.__name__, call(*arguments, **options), out)
        return function(*arguments, **options)

    return call
