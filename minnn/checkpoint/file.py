"""The file itself: writing it in one step, and saying why one cannot be read."""

import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn.errors import ShapeError
from minnn.paths import FileName as FileName
from minnn.paths import as_path

VERSION = 2

type Arrays = dict[str, NDArray[Any]]
type Record = dict[str, Any]


def write(path: FileName, arrays: Arrays, record: Record) -> None:
    """Write beside the file and then rename, which the system does in one step."""
    from safetensors import SafetensorError
    from safetensors.numpy import save

    target = Path(os.path.realpath(as_path(path)))  # so that a link keeps pointing at the file
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"save: {path} is not a file; name one, as in model.safetensors")
    # A rename ignores the old file's permissions. os.access alone lets root write to anything.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"save: {path} is read-only; make it writable, or use another name")
    try:
        content = save(arrays, {"minnn": json.dumps(record)})
    except SafetensorError as error:
        raise ValueError(
            f"save: cannot write {path}: {error}. The header, which holds info as JSON, has a "
            "limit of 100 MB; keep large data in a file of its own, as with numpy.save"
        ) from None
    draft = target.with_name(f".minnn-{secrets.token_hex(6)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could keep the rename and lose the bytes
        if target.exists():
            shutil.copymode(target, draft)
        _rename(draft, target)
    except OSError as error:
        raise type(error)(f"save: cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _rename(draft: Path, target: Path) -> None:
    """Windows refuses while a virus scanner is reading either file, so try for two seconds."""
    for _attempt in range(20):
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(0.1)
    return os.replace(draft, target)


@contextmanager
def reading(path: FileName) -> Iterator[tuple[Any, Record]]:
    """The open file and its record. Any complaint about them gets the file's name."""
    from safetensors import SafetensorError, safe_open

    path = as_path(path)
    if not path.is_file():
        cause = "it is not a file" if path.exists() else "there is no such file"
        raise FileNotFoundError(f"cannot load {path}: {cause}")
    with open(path, "rb") as raw:
        start = raw.read(9)
    try:
        with safe_open(path, framework="np") as file:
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


def read_array(file: Any, name: str) -> NDArray[Any]:
    dtype = file.get_slice(name).get_dtype()
    if dtype not in ("F16", "F32", "F64", "BOOL") and not dtype.startswith(("I", "U")):
        raise ValueError(f"{name} is {dtype}, which minnn lacks; save model.float() from PyTorch")
    return np.asarray(file.get_tensor(name))
