"""Showing a model: its outline, and a table of what each of its layers puts out."""

import copy
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from minnn import randomness
from minnn.autograd import no_grad
from minnn.errors import ShapeError
from minnn.functional.creation import zeros
from minnn.observe import Event, Observer, Work, running_layer
from minnn.ops import checks
from minnn.tensor import Tensor

type Layer = Any  # layer.py imports this file, so this file cannot import that class


class Call(NamedTuple):
    """One run of a layer that has no layers inside."""

    title: str
    layer: Layer
    output: Any


class _Recorder(Observer):
    needs_every_op = True

    def __init__(self, model: Layer) -> None:
        self.names: dict[int, str] = {}
        for name, member in model._members():
            self.names.setdefault(id(member), f"({name}) ")
        self.calls: list[Call] = []

    def wrap(self, event: Event, name: str, work: Work) -> Work:
        if event != "layer":
            return work
        layer = running_layer.get()

        def recorded(*inputs: Any, **options: Any) -> Any:
            before = len(self.calls)
            output = work(*inputs, **options)
            if len(self.calls) > before:
                return output
            self.calls.append(Call(self.names.get(id(layer), "") + name, layer, output))
            # The caller gets a clone, so that its `h += x` cannot change what was recorded.
            return output.clone() if isinstance(output, Tensor) else output

        return recorded


@contextmanager
def rehearsal(model: Layer) -> Iterator[tuple[Layer, list[Call]]]:
    """A copy of the model, and a list of its layers' calls. The random state is put back."""
    state, double = randomness.get_state(), copy.deepcopy(model)
    try:
        with _Recorder(double) as recorder:
            yield double, recorder.calls
    finally:
        randomness.set_state(state)


def home(model: Layer) -> str:
    """The device that a model's inputs belong on."""
    if not hasattr(model, "_tensors"):
        raise TypeError(f"expected a model such as nn.Sequential(...), got {type(model).__name__}")
    return next((str(tensor.device) for tensor in model._tensors().values()), "cpu")


def outline(layer: Layer) -> str:
    """What ``print(layer)`` shows: the layers inside it, or else its settings."""
    lines, inside = [], "\0"
    for name, member in layer._members():
        if not isinstance(member, Tensor) and not name.startswith(inside):
            lines.append(f"({name}): {member!r}")
            inside = name + "."
    if lines:
        return f"{type(layer).__name__}(\n{textwrap.indent('\n'.join(lines), '  ')}\n)"
    hidden = {"training", *(name.partition(".")[0] for name, _ in layer._contents())}
    hidden |= {"inplace"} if getattr(layer, "inplace", None) is False else set()
    settings = [
        f"{name}={value!r}"
        for name, value in vars(layer).items()
        if isinstance(value, bool | int | float | str | tuple) and name not in hidden
    ]
    if hasattr(type(layer), "_shown_settings"):
        settings = layer._shown_settings()
    no_bias = ["bias=False"] if vars(layer).get("bias", True) is None else []
    return f"{type(layer).__name__}({', '.join(settings + no_bias)})"


def table(model: Layer, input_shape: int | Sequence[int]) -> str:
    """The text that ``Layer.summary`` prints."""
    if isinstance(input_shape, Tensor):
        raise TypeError("summary: pass the input's shape, as in model.summary(x[:1].shape)")
    shape = checks.new_shape("summary", input_shape)
    try:
        calls = _run(model, shape)
    except ShapeError as error:
        try:
            calls, shape = _run(model, (1, *shape)), (1, *shape)
        except ShapeError as second:
            raise ShapeError(
                f"summary: the model takes neither a batch of shape {shape} nor one example of "
                f"that shape.\nAs a batch: {error}\nAs one example: {second}"
            ) from None
    rows = [("layer", "output shape", "parameters"), ("input", str(shape), "")]
    counted: set[Tensor] = set()
    for title, layer, output in calls:
        own = set(layer.parameters())
        rows.append(
            (
                title,
                _shapes(output),
                _count(own - counted) if own - counted or not own else "shared",
            )
        )
        counted |= own
    everything = model.parameters()
    elsewhere = sum(p.size for p in everything) - sum(p.size for p in counted)
    if elsewhere > 0:
        rows.append(("outside these layers", "", f"{elsewhere:,}"))
    rows.append(("total", "", _count(set(everything))))
    if frozen := {p for p in everything if not p.requires_grad}:
        rows.append(("of which frozen", "", _count(frozen)))
    first, second_width, third = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [f"{a:<{first}}   {b:<{second_width}}   {c:>{third}}".rstrip() for a, b, c in rows]
    rule, end = "-" * len(lines[0]), -2 if frozen else -1
    return "\n".join([lines[0], rule, *lines[1:end], rule, *lines[end:]])


def _run(model: Layer, shape: tuple[int, ...]) -> list[Call]:
    with rehearsal(model) as (double, calls), no_grad():
        try:
            double.eval()(zeros(shape, device=home(model)))
        except (TypeError, IndexError) as first:  # perhaps the model reads tokens
            calls.clear()
            try:
                double(zeros(shape, dtype="int64", device=home(model)))
            except TypeError:
                raise first from None
    return calls


def _shapes(output: Any) -> str:
    if isinstance(output, tuple | list):
        return ", ".join(map(_shapes, output))
    return str(getattr(output, "shape", type(output).__name__))


def _count(parameters: set[Any]) -> str:
    return f"{sum(parameter.size for parameter in parameters):,}"
