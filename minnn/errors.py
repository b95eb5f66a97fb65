"""minnn's own errors, and the long messages of its core, which would hide the code around them.

Each message names the op, what it got, and the fix.
"""

from typing import Any

type Shape = tuple[int, ...]


class ShapeError(ValueError):
    """The shapes, or the axes, do not fit the operation."""


class DeviceError(RuntimeError):
    """Tensors are on different devices, a device is missing, or a kernel went wrong on it."""


# Shapes and devices


def mixed_devices(name: str, first: str, second: str) -> Exception:
    target = second if first == "cpu" else first
    return DeviceError(
        f"{name}: got tensors on '{first}' and on '{second}'. Move one and keep the result, "
        f"as in x = x.to_device('{target}'); a model moves by model.to_device('{target}')"
    )


class NotForNumba:
    """What Numba finds when it asks a Tensor for its type. It prints that, or asks for a code."""

    def __repr__(self) -> str:
        return (
            "a minnn Tensor: in place of kernel[grid, block](x), write "
            "minnn.launch(kernel, x, grid=grid, block=block). For Numba on the CPU pass x.numpy()"
        )

    @property
    def _code(self) -> int:
        raise TypeError(f"Numba cannot take {self}")


def no_broadcast(name: str, shapes: tuple[Shape, ...]) -> Exception:
    return ShapeError(
        f"{name}: shapes {' and '.join(map(str, shapes))} do not broadcast: counting from "
        "the last axis, lengths must be equal or 1. Add an axis with x[:, None], or reshape"
    )


def trained_setting(name: str, what: str) -> Exception:
    return TypeError(
        f"{name}: {what} is a plain number, so it cannot be trained. Write the arithmetic "
        "out with tensors, or take the number out with item()"
    )


def not_one_element(name: str, shape: Shape, other_way: str) -> Exception:
    return ShapeError(
        f"{name}: needs a single number, but got shape {shape}. Reduce it to exactly one element "
        f"with sum() or mean(), or {other_way}"
    )


# Gradients

NOTHING_TO_DIFFERENTIATE = (
    "backward: this tensor was not computed from any with requires_grad=True, "
    "or was computed under no_grad(), or through detach(), argmax() or a comparison"
)
GRAPH_FREED = (
    "backward: the graph behind this {} was freed by an earlier backward(); "
    "compute the loss again, or add the losses up and call backward() once"
)
NO_GRADIENTS = (
    "step: no parameter has a gradient. Call loss.backward() after zero_grad() and "
    "before step(), and check that the optimizer was given this model's parameters"
)
SPENT_GRADIENTS = (
    "step: these gradients were already used by the last step. Call "
    "optimizer.zero_grad() before each backward(), or they keep adding up"
)


# Layers and losses


def not_a_layer(given: Any) -> Exception:
    if isinstance(given, type):
        return TypeError(f"Sequential: write {given.__name__}(), with the brackets")
    return TypeError(
        f"Sequential: expected layers such as nn.ReLU(), got a {type(given).__name__}; "
        "unpack a list of layers with Sequential(*layers)"
    )


def needless_arguments(layer: object, known: tuple[str, ...] = ()) -> Exception:
    name, but = type(layer).__name__, f" but {'=, '.join(known)}=" if known else ""
    return TypeError(
        f"{name}() takes no arguments{but}. If this is a setting, leave it out, or give your class "
        f"an __init__. If it is an input, make the layer first, then call it, as in {name}(...)(x)"
    )


def made_in_forward(layer: object, what: str, harm: str) -> Exception:
    return RuntimeError(
        f"{type(layer).__name__}.forward makes {what}, which would be new at every call and "
        f"{harm}. Make it in __init__, as self.name = ..., and call self.name(x) in forward"
    )


def parameter_replaced(layer: object, name: str, value: object) -> Exception:
    return TypeError(
        f"{type(layer).__name__}.{name} is a Parameter, and a {type(value).__name__} in its "
        f"place would never be trained. To change its values, write `with "
        f"minnn.no_grad(): layer.{name}[...] = values`; to replace it, nn.Parameter(values)"
    )


def not_class_scores(name: str, shape: Shape) -> Exception:
    if len(shape) == 2 and shape[1] == 1:
        return ShapeError(
            f"{name}: with one output per row the loss is always 0; give the model one output "
            "per class, or use binary_cross_entropy_with_logits"
        )
    return ShapeError(
        f"{name}: expected scores of shape (rows, classes), at least one of each, got {shape}. The "
        "model's raw outputs come first, without argmax, and the labels second; for a single "
        "example use scores[None]"
    )


def not_labels(name: str, labels: Any, scores: Shape) -> Exception:
    if labels.dtype.kind == "f":
        return TypeError(
            f"{name}: labels must be integers, got {labels.dtype} of shape {labels.shape}; "
            "convert them with astype('int64'). Probabilities need the shape of the scores"
        )
    fix = "flatten a column with reshape(-1), and make one-hot rows floats"
    if len(scores) > 2:
        fix = "the classes go on axis 1, so turn (N, T, C) round with minnn.swapaxes(scores, 1, 2)"
    return ShapeError(
        f"{name}: scores of shape {scores} need labels of shape {scores[:1] + scores[2:]}, got "
        f"{labels.shape}; {fix}"
    )
