"""``save`` and ``load``. A checkpoint is a safetensors file: named arrays and a JSON *record*.

Nothing in it is code, so a stranger's file is safe to open. docs/checkpoints.md has the format.
"""

from __future__ import annotations

import inspect
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn import randomness
from minnn.errors import ShapeError
from minnn.nn import Layer
from minnn.optim import Optimizer
from minnn.tensor import Tensor

VERSION = 1
OPTIMIZER = "optimizer/"  # no attribute's name has a slash, so no layer's tensor can start so

FileName = str | os.PathLike[str]
Arrays = dict[str, NDArray[Any]]
Record = dict[str, Any]


def save(
    path: FileName,
    model: Layer,
    optimizer: Optimizer | None = None,
    info: Mapping[str, Any] | None = None,
) -> None:
    """Write the model's tensors, under PyTorch's names, and ``info``, a dict that JSON can hold.

    With ``optimizer``, the file also holds its state and settings and the random state, so that
    training can go on exactly. If the save fails or is killed, an older file stays whole.
    """
    from safetensors.numpy import save as serialize

    _check_arguments("save", path, model, optimizer)
    if not isinstance(info, Mapping | None):
        raise TypeError(f"save: info is a dict such as {{'epoch': 3}}, not {type(info).__name__}")
    arrays = {name: tensor._read() for name, tensor in model.state_dict().items()}
    record: Record = {"version": VERSION, "info": _plain(info or {})}
    if optimizer is not None:
        record["optimizer"] = _describe(optimizer, model, arrays)
        record["random"] = randomness.get_state()
        record["memory_order"] = {name: _memory_order(array) for name, array in arrays.items()}
    # safetensors writes memory as it lies, which would scramble any other order.
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    _write(path, serialize(arrays, {"minnn": json.dumps(record)}))


def load(path: FileName, model: Layer, optimizer: Optimizer | None = None) -> dict[str, Any]:
    """Fill ``model``, on whatever device it is, from the file, and return the saved ``info``.

    With ``optimizer``, restore its state, its settings (a numeric ``lr`` too) and the random state
    as well. If anything does not fit, raise and change nothing.
    """
    _check_arguments("load", path, model, optimizer)
    with _reading(path) as (file, record), ExitStack() as undo:
        arrays = {name: _array(file, name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        undo.callback(model.load_state_dict, model.state_dict())
        model.load_state_dict({n: a for n, a in arrays.items() if not n.startswith(OPTIMIZER)})
        if optimizer is not None:
            _resume(model, optimizer, record, arrays, undo)
        info = dict(record["info"])
        undo.pop_all()
    return info


def read_info(path: FileName) -> dict[str, Any]:
    """Only the file's ``info``: for when that says which model to build."""
    with _reading(path) as (_, record):
        return dict(record["info"])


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


# The file


def _write(path: FileName, content: bytes) -> None:
    """Write beside the file and then rename, which the system does in one step."""
    target = Path(os.path.realpath(path))  # so that a link keeps pointing at the checkpoint
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"save: {path} is not a file; name one, as in model.safetensors")
    draft = target.with_name(f".minnn-{secrets.token_hex(6)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the rename and lose the bytes
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise type(error)(f"save: cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _reading(path: FileName) -> Iterator[tuple[Any, Record]]:
    """The open file and its record. Any complaint about them gets the file's name."""
    from safetensors import SafetensorError, safe_open

    if not Path(path).is_file():
        cause = "it is not a file" if Path(path).exists() else "there is no such file"
        raise FileNotFoundError(f"cannot load {path}: {cause}")
    with open(path, "rb") as raw:
        start = raw.read(9)
    try:
        with safe_open(os.fspath(path), framework="np") as file:
            text = (file.metadata() or {}).get("minnn")
            record: Record = {"version": 1, "info": {}} if text is None else json.loads(text)
            if record["version"] > VERSION:
                raise ValueError(
                    f"it has format version {record['version']}, from a newer minnn; this one "
                    f"reads up to version {VERSION}, so upgrade it"
                )
            yield file, record
    except SafetensorError as error:
        raise ValueError(f"cannot load {path}: {_why_unreadable(start)}") from error
    except (LookupError, TypeError, OverflowError, json.JSONDecodeError) as error:
        raise ValueError(f"cannot load {path}: it is damaged or does not fit: {error}") from error
    except ValueError as error:
        kind = ShapeError if isinstance(error, ShapeError) else ValueError
        raise kind(f"cannot load {path}: {error}") from None


def _why_unreadable(start: bytes) -> str:
    if not start:
        return "the file is empty; copy or save it again"
    if start[8:] == b"{":  # safetensors starts with an 8-byte length and then JSON
        return "the file is cut short or damaged; copy or save it again"
    if start.startswith((b"PK\x03\x04", b"\x80")):
        return (
            "it is a zip or a pickle, as torch.save writes, and minnn reads only safetensors; in "
            "PyTorch, write safetensors.torch.save_file(model.state_dict(), path)"
        )
    return "it is not a safetensors file" + (", or is cut short" if len(start) < 9 else "")


def _array(file: Any, name: str) -> NDArray[Any]:
    dtype = file.get_slice(name).get_dtype()
    if dtype not in ("F16", "F32", "F64", "BOOL") and not dtype.startswith(("I", "U")):
        raise ValueError(f"{name} is {dtype}, which minnn lacks; save model.float() from PyTorch")
    return np.asarray(file.get_tensor(name))


# Going on with training


def _memory_order(array: NDArray[Any]) -> list[int]:
    """The axes from outermost to innermost. BLAS rounds differently for each order."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _in_memory_order(array: NDArray[Any], axes: list[int]) -> NDArray[Any]:
    return array.transpose(axes).copy().transpose(np.argsort(axes))


def _parameter_names(optimizer: Optimizer, model: Layer) -> list[str]:
    names = {tensor: name for name, tensor in reversed(model._tensors().items())}
    if not names.keys() >= set(optimizer.params):
        raise ValueError(
            "the optimizer trains tensors that are not in this model; make it from "
            "model.parameters(), and make any other trained tensor an attribute of the model"
        )
    return [names[parameter] for parameter in optimizer.params]


def _overrides(optimizer: Optimizer, method: str) -> bool:
    return getattr(type(optimizer), method) is not getattr(Optimizer, method)


def _describe(optimizer: Optimizer, model: Layer, arrays: Arrays) -> Record:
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
        if name in ("params", "_state", "_updates") or is_function or is_schedule:
            continue
        try:
            record["attributes"][name] = pack(f"{OPTIMIZER}attributes/{name}", value)
        except TypeError as error:
            if not _overrides(optimizer, "state_dict"):
                raise TypeError(
                    f"save: cannot save {kind}.{name}: {error}; or else give {kind} its own "
                    "state_dict() and load_state_dict(state)"
                ) from None
    return record


def _resume(
    model: Layer, optimizer: Optimizer, record: Record, arrays: Arrays, undo: ExitStack
) -> None:
    if "optimizer" not in record:
        raise ValueError("it was saved without an optimizer; load only the model from it")
    saved, order = record["optimizer"], record["memory_order"]
    _check_same_optimizer(optimizer, model, saved)
    arrays = {name: _in_memory_order(array, order[name]) for name, array in arrays.items()}
    for name, tensor in model._tensors().items():
        undo.callback(setattr, tensor, "_array", tensor._array)
        if tensor.device == "cpu":
            tensor._array = _in_memory_order(tensor._read(), order[name])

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
        optimizer.load_state_dict({name: unpack(value) for name, value in saved["state"].items()})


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
