"""``save`` and ``load``. A checkpoint is a safetensors file: named arrays and a JSON *record*.

Nothing in it is code, so a stranger's file is safe to open. docs/checkpoints.md has the format.
"""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from minnn import randomness
from minnn.checkpoint.file import VERSION, FileName, Record, read_array, reading, write
from minnn.checkpoint.resume import OPTIMIZER, describe, resume
from minnn.nn import Layer
from minnn.optim import Optimizer
from minnn.tensor import Tensor


def save(
    path: Any,
    model: Any,
    optimizer: Optimizer | None = None,
    info: Mapping[str, Any] | None = None,
) -> None:
    """Write the model's tensors, under PyTorch's names, and ``info``, a dict that JSON can hold.

    With ``optimizer``, the file also holds its state and settings and the random state, so that
    training can go on exactly. If the save fails or is killed, an older file stays whole.

    PyTorch's ``save(model.state_dict(), path)`` writes the same file as ``save(path, model)``.
    """
    if isinstance(path, Mapping) and all(isinstance(each, Tensor) for each in path.values()):
        path, model = model, _holding(path)
    _check_arguments("save", path, model, optimizer)
    if not isinstance(info, Mapping | None):
        raise TypeError(f"save: info is a dict such as {{'epoch': 3}}, not {type(info).__name__}")
    arrays = {name: tensor._read() for name, tensor in model.state_dict().items()}
    record: Record = {"version": VERSION, "info": _plain(info or {})}
    if optimizer is not None:
        record["optimizer"] = describe(optimizer, model, arrays)
        record["random"] = randomness.get_state()
    # safetensors writes memory as it lies, which would scramble any other order.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write(path, arrays, record)


def load(
    path: FileName, model: Layer | None = None, optimizer: Optimizer | None = None, *,
    map_location: str = "cpu", weights_only: bool = True,
) -> dict[str, Any]:  # fmt: skip
    """Fill ``model``, on whatever device it is, from the file, and return the saved ``info``.

    With ``optimizer``, restore its state, its settings (a numeric ``lr`` too) and the random state
    as well. If anything does not fit, raise and change nothing.

    Without a model, return the file's tensors on ``map_location``, as PyTorch's ``load`` does.
    """
    if model is None:
        _check_arguments("load", path, Layer() if optimizer is None else None, optimizer)
        with reading(path) as (file, _):
            arrays = {n: read_array(file, n) for n in file.keys() if not n.startswith(OPTIMIZER)}  # noqa: SIM118
        return {name: Tensor(array, array.dtype, map_location) for name, array in arrays.items()}
    _check_arguments("load", path, model, optimizer)
    with reading(path) as (file, record), ExitStack() as undo:
        arrays = {name: read_array(file, name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        undo.callback(model.load_state_dict, model.state_dict())
        model.load_state_dict({n: a for n, a in arrays.items() if not n.startswith(OPTIMIZER)})
        if optimizer is not None:
            resume(model, optimizer, record, arrays, undo)
        info = dict(record["info"])
        undo.pop_all()
    return info


def read_info(path: FileName) -> dict[str, Any]:
    """Only the file's ``info``: for when that says which model to build."""
    with reading(path) as (_, record):
        return dict(record["info"])


def _holding(tensors: Mapping[str, Tensor]) -> Layer:
    layer = Layer()
    vars(layer).update(tensors)
    return layer


def _check_arguments(name: str, path: object, model: object, optimizer: object) -> None:
    kinds = (path, str | os.PathLike), (model, Layer), (optimizer, Optimizer | None)
    if not all(isinstance(value, kind) for value, kind in kinds):
        raise TypeError(
            f"{name}: got ({', '.join(type(value).__name__ for value, _ in kinds)}); write "
            f"minnn.{name}('model.safetensors', model), and then an optimizer if there is one"
        )


def _plain(value: Any) -> Any:
    """``value`` as JSON will give it back."""
    if isinstance(value, Tensor):
        value = value._read()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, str | int | float | None):
        return value
    raise TypeError(
        f"save: info cannot hold this {type(value).__name__}; "
        "use numbers, text, lists, and dicts whose keys are text"
    )
