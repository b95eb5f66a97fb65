"""MNIST, and every other set of images that is stored as MNIST is: in four IDX files.

An IDX file is two zero bytes, a byte for the type, a byte for the number of axes, the length of
each axis as a big-endian 32-bit integer, and then the values.
"""

import gzip
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from minnn.paths import FileName, as_path
from minnn.tensor import Tensor, wrap

type Examples = tuple[Tensor, Tensor]

FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
ROLES = ("train-images", "train-labels", "test-images", "test-labels")
NAME = re.compile(
    r"(?P<prefix>(?!\.).*?)[-_.]?(?P<part>train|t10k|test)[-_.](?P<kind>images|labels)"
    r"([-_.]idx\d([-_.](ubyte|int))?)?( ?\(\d+\))?(\.gz)?"  # a browser adds "(1)" to a copy
)
QMNIST_LABELS = bytes([0, 0, 0x0C, 2])  # a row of 32-bit integers for each image, the label first
MAX_BYTES = 2**31  # four times EMNIST's largest file
CHUNK = 2**18


def mnist() -> tuple[Examples, Examples]:
    """MNIST as ``((x, y), (x_test, y_test))``: float32 (N, 1, 28, 28) in [0, 1], and int64 (N,)."""
    folder = Path(str(resources.files("minnn_datasets")))
    return read_set([folder / name for name in FILES])


def load_idx(folder: FileName, *, prefix: str | None = None) -> tuple[Examples, Examples]:
    """The MNIST-like set in ``folder``, as ``mnist()`` gives it, with images of any size.

    The four files may be gzipped or not, and up to two folders further down. Where several sets
    lie side by side, ``prefix`` picks one, as in ``"emnist-digits"``.
    """
    return read_set(_find_set(as_path(folder), prefix))


def read_set(paths: Sequence[Path]) -> tuple[Examples, Examples]:
    """Read four files, given in the order of ``FILES``."""
    train, test = _read_examples(*paths[:2]), _read_examples(*paths[2:])
    if train[0].shape[2:] != test[0].shape[2:]:
        raise ValueError(
            f"{paths[0]} holds images of {train[0].shape[2:]} pixels and {paths[2].name} of "
            f"{test[0].shape[2:]}: they come from different sets; give each set its own folder"
        )
    return train, test


def _read_examples(images: Path, labels: Path) -> Examples:
    y, pixels = _read_array(labels, axes=1), _read_array(images, axes=3)
    if len(pixels) != len(y):
        raise ValueError(
            f"{images} holds {len(pixels)} images but {labels.name} holds {len(y)} labels: "
            "they come from different sets; give each set its own folder"
        )
    if images.name.lower().startswith("emnist"):  # EMNIST alone stores its images column by column
        pixels = pixels.transpose(0, 2, 1)
    return wrap(np.divide(pixels[:, None], np.float32(255), order="C")), Tensor(y, "int64")


def _read_array(path: Path, axes: int) -> NDArray[np.integer]:
    with path.open("rb") as file:
        # Browsers unzip a download and leave it named .gz, so only the content can tell.
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        try:
            return _parse(gzip.GzipFile(fileobj=file) if zipped else file, axes)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"cannot read {path}: {error}. Download or copy it again") from None


def _parse(stream: BufferedIOBase, axes: int) -> NDArray[np.integer]:
    start, magic = stream.read(4), bytes([0, 0, 0x08, axes])
    qmnist = axes == 1 and start == QMNIST_LABELS
    dtype, axes = (np.dtype(">i4"), 2) if qmnist else (np.dtype("u1"), axes)
    header = start + stream.read(4 * axes)
    if len(header) < 4 + 4 * axes or not (start == magic or qmnist):
        raise ValueError(
            f"it starts with {header!r}, but an IDX file of unsigned bytes with {axes} "
            f"{'axis' if axes == 1 else 'axes'} starts with {magic!r} and the shape"
        )
    shape = tuple(np.frombuffer(header, ">u4", offset=4).tolist())
    size = math.prod(shape) * dtype.itemsize
    claim = f"its header claims shape {shape}, which is {size:,} bytes"
    if not 0 < size <= MAX_BYTES:
        raise ValueError(f"{claim}; from 1 to {MAX_BYTES:,} can be read")
    # Memory grows with what the file really holds, never with what its header claims.
    values = bytearray()
    while len(values) <= size and (chunk := stream.read(CHUNK)):
        values += chunk
    if len(values) != size:
        held = "more" if len(values) > size else f"only {len(values):,}"
        raise ValueError(f"{claim}, but it holds {held}")
    array = np.frombuffer(values, dtype).reshape(shape)
    return array[:, 0].astype(np.int64) if qmnist else array


def _find_set(folder: Path, prefix: str | None) -> list[Path]:
    """The four files of the one set that is nearest to ``folder``."""
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise FileNotFoundError(f"load_idx: {folder} {problem}; pass the folder of the IDX files")
    sets: dict[tuple[Path, str], dict[str, Path]] = defaultdict(dict)
    for depth in ("*", "*/*", "*/*/*"):
        for path in sorted(folder.glob(depth)):  # an unzipped file sorts before its .gz, and wins
            name = NAME.fullmatch(path.name.lower())
            if name and path.is_file() and (prefix is None or prefix.lower() == name["prefix"]):
                # Kaggle puts each file in a folder of the same name.
                home = path.parents[1] if NAME.fullmatch(path.parent.name.lower()) else path.parent
                role = f"{name['part'].replace('t10k', 'test')}-{name['kind']}"
                sets[home, name["prefix"]].setdefault(role, path)
        whole = {place: files for place, files in sets.items() if len(files) == len(ROLES)}
        if len(whole) > 1:
            found = ", ".join(str(home / f"{start}*") for home, start in whole)
            raise ValueError(
                f"load_idx: found several sets: {found}. Pass a folder that holds only one, "
                "or pick one with prefix="
            )
        for files in whole.values():
            return [files[role] for role in ROLES]
    best = max(sets.values(), key=len, default={})
    missing = ", ".join(name for name, role in zip(FILES, ROLES, strict=True) if role not in best)
    raise FileNotFoundError(
        f"load_idx: {folder} has no file named like {missing}"
        + ("" if prefix is None else f" with the prefix {prefix!r}")
        + ". The .gz is optional, but a .zip or .tar must be unpacked first"
    )
