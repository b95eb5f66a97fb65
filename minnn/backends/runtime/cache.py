"""Compiled kernels on the disk, so that only the first run has to compile them.

A file is named by a hash of all that went into it, so it is never out of date: a change asks for
another file. The folder is ``MINNN_CACHE`` or the user's cache, and may be deleted at any time.
"""

import functools
import hashlib
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What ``build()`` gives, which must depend only on ``key`` and on the backends' source."""
    name = hashlib.sha256((SOURCE_HASH + key).encode()).hexdigest()
    path = folder() / name
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == _checksum(name, stored[32:]):  # or else it is damaged, and made anew
            return stored[32:]
    _announce()
    content = build()
    draft = path.with_suffix(f".{secrets.token_hex(6)}")  # another process may be writing too
    with suppress(OSError):  # without a cache, all is as right, only slower to start
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(_checksum(name, content) + content)
        draft.replace(path)
    with suppress(OSError):
        draft.unlink()
    return content


def folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    return Path(os.path.expanduser(os.environ.get("MINNN_CACHE") or f"{base}/minnn/kernels"))


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


@functools.cache
def _announce() -> None:
    print(f"minnn: compiling kernels, which later runs will find in {folder()}", file=sys.stderr)


def _hash_of_source() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


#: Taken at import, so that it stands for the code that is running, even if a file is edited later.
SOURCE_HASH = _hash_of_source()
