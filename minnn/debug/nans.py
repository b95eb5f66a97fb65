"""``detect_nan``: stopping at the first NaN or infinity, and saying where it came from."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from minnn.backends.interface import Array, Gradient
from minnn.debug.caller import users_line
from minnn.observe import Event, Observer, Work, observers
from minnn.tensor import wrap

_CAUSES = {
    "log": "log needs values above 0: add a small number, or use log_softmax",
    "sqrt": "sqrt needs values of 0 or more, and above 0 for its gradient: add a small number",
    "divide": "Look for a division by 0: add a small number to the divisor",
    "power": "Look for 0 or a negative base under a negative or fractional exponent",
    "exp": "exp overflows float32 above 88: subtract the largest value first, or use softmax",
    "mean": "Look for a mean over no elements, or over values too large for their type",
}


class detect_nan(Observer):
    """``with minnn.detect_nan():`` raises FloatingPointError at the first NaN or infinity.

    The message names the op, whether forward, backward or an optimizer's update, and your line.
    Every result is copied to the host to be looked at, so use it to find a fault, then remove it.
    """

    needs_every_op = True

    def wrap(self, event: Event, name: str, work: Work) -> Work:
        def forward(backend: Any, *arrays: Array, **options: Any) -> Any:
            value, gradients = work(backend, *arrays, **options)
            _check(f"{name} (forward)", [value], arrays, _CAUSES.get(name))
            line = users_line()
            return value, [_checked_gradient(name, each, line) for each in gradients]

        def update(formula: Any, weight: Array, grad: Array, *others: Any) -> Any:
            arrays = work(formula, weight, grad, *others)
            _check(f"{name} (update)", arrays[:1], [weight, grad], None)
            return arrays

        if event == "backward":  # for a graph that was built before the block
            return _checked_gradient(name, work, "outside `with minnn.detect_nan():`")
        return {"forward": forward, "update": update}.get(event, work)  # type: ignore[return-value]


def _checked_gradient(name: str, gradient: Gradient, forward_line: str) -> Gradient:
    def checked(grad: Array) -> Array:
        term = gradient(grad)
        if any(isinstance(observer, detect_nan) for observer in observers()):  # graphs outlive it
            origin = f"\n  its forward call: {forward_line}"
            _check(f"{name} (backward)", [term], [grad], _CAUSES.get(name), origin)
        return term

    return checked


def _check(
    step: str, results: Iterable[Array], inputs: Iterable[Any], cause: str | None, origin: str = ""
) -> None:
    if not (made := _first_fault(results)):
        return
    cause = (
        cause or "Most often, values grew too large: lower the learning rate, or scale the inputs"
    )
    if given := _first_fault(inputs):
        cause = (
            f"An input already held {given}: look for missing values in the data, or start the "
            "block earlier, with a fresh model"
        )
    raise FloatingPointError(f"{step} gave {made}\n  your line: {users_line()}{origin}\n{cause}")


def _first_fault(arrays: Iterable[Any]) -> str:
    """What is wrong with the first array that is not all finite; empty if there is none."""
    for array in arrays:
        if not hasattr(array, "dtype") or array.dtype.kind != "f":
            continue
        values = array if isinstance(array, np.generic) else wrap(array)._read()
        for kind, bad in (("NaN", np.isnan(values)), ("infinity", np.isinf(values))):
            if bad.any():
                where = f", first at {np.argwhere(bad)[0].tolist()}" if bad.ndim else ""
                return f"{kind} in {bad.sum()} of {bad.size} values (shape {bad.shape}{where})"
    return ""
