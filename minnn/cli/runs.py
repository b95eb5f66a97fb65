"""A run's folder: what ``train --out`` writes, and ``--resume`` and ``predict`` read."""

import argparse
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import minnn
from minnn.checkpoint import read_info
from minnn.cli.gpt import GPT
from minnn.cli.models import MODELS
from minnn.data.idx import Examples
from minnn.training.loop import History, Trainer

MODEL, RESUME, REPORT = "model.safetensors", "resume.safetensors", "report.png"


@dataclass
class Options:
    """A run's options, with every default filled in."""

    model: str
    epochs: int
    batch_size: int
    lr: float
    seed: int
    limit: int | None
    test_sample: int | None  # test on this many rows, whatever the limit
    data: str = "mnist"
    device: str = "cpu"


def saved_options(args: argparse.Namespace) -> Options:
    """The options of the run to resume. Those given again must not differ."""
    file = args.out / RESUME
    if not file.exists():
        raise FileNotFoundError(
            f"nothing to resume: there is no {file}, which is written when the first "
            "epoch ends; leave out --resume to start a run"
        )
    try:
        options = Options(**read_info(file)["options"])
    except KeyError, TypeError:
        raise _foreign(file) from None
    # The device is no part of the experiment, and the data is compared by content, later.
    for name in ("model", "epochs", "batch_size", "lr", "seed", "limit"):
        if getattr(args, name) not in (None, saved := getattr(options, name)):
            flag = "--" + name.replace("_", "-")
            raise ValueError(
                f"cannot resume with {flag} {getattr(args, name)}: the run in {args.out} had "
                f"{f'no {flag}' if saved is None else f'{flag} {saved}'}; "
                "leave that option out, or start a new run in another --out"
            )
    return options


@contextmanager
def claim(path: Path) -> Iterator[Folder]:
    """Make the folder, find out now whether we can write to it, and keep other runs out of it.

    The lock is the operating system's, which frees it even if the process is killed.
    """
    trial = path / f".minnn-{os.getpid()}.part"
    try:
        path.mkdir(parents=True, exist_ok=True)
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise OSError(f"cannot write to {path}: {error.strerror}; choose another --out") from None
    if sys.platform == "win32":  # which locks only files; this one is deleted when it is closed
        from msvcrt import LK_NBLCK, locking

        handle = os.open(path / ".lock", os.O_CREAT | os.O_RDWR | os.O_TEMPORARY)
        lock = partial(locking, handle, LK_NBLCK, 1)
    else:
        from fcntl import LOCK_EX, LOCK_NB, flock

        handle = os.open(path, os.O_RDONLY)
        lock = partial(flock, handle, LOCK_EX | LOCK_NB)
    try:
        try:
            lock()
        except BlockingIOError, PermissionError:
            raise OSError(f"another run is using {path}; wait, or choose another --out") from None
        yield Folder(path)
    finally:
        os.close(handle)


class Folder:
    """The files of a run."""

    def __init__(self, path: Path) -> None:
        self.path, self.model, self.resume = path, path / MODEL, path / RESUME
        self.report = path / REPORT
        self.info: dict[str, Any] = {}

    def begin(
        self, trainer: Trainer, options: Options, train: Examples, classes: int, resuming: bool,
        vocabulary: str | None = None,
    ) -> None:  # fmt: skip
        """Load the run if resuming, and otherwise make sure that there is none to overwrite."""
        earlier = [name for name in (MODEL, RESUME, REPORT) if (self.path / name).exists()]
        if earlier and not resuming:
            raise FileExistsError(
                f"{self.path} holds an earlier run ({', '.join(earlier)}); "
                "add --resume to go on with it, or choose another --out"
            )
        self.info = {
            "architecture": options.model,
            "input_shape": train[0].shape[1:],
            "classes": classes,
            "options": asdict(options),
            "data_checksums": [zlib.crc32(np.ascontiguousarray(t._read()).data) for t in train],
        } | ({"vocabulary": vocabulary} if vocabulary else {})
        if not resuming:
            return
        saved = read_info(self.resume)
        if any(saved.get(key) != self.info.get(key) for key in ("data_checksums", "vocabulary")):
            what = "this is not the text" if vocabulary else "these are not the images and labels"
            raise ValueError(
                f"cannot resume with --data {options.data}: {what} "
                f"that the run in {self.path} had from {saved['options']['data']}"
            )
        minnn.load(self.resume, trainer.model, trainer.optimizer)
        trainer.history = History(**saved["history"])
        self.save(trainer)  # a kill between the two files leaves the model an epoch behind
        print(f"resuming after epoch {len(trainer.history.loss)} of {options.epochs}")

    def save(self, trainer: Trainer) -> None:
        """The file to resume from goes first, since the other can be made from it."""
        info = {**self.info, "epoch": len(trainer.history.loss)}
        history = {"history": asdict(trainer.history)}
        minnn.save(self.resume, trainer.model, trainer.optimizer, info | history)
        minnn.save(self.model, trainer.model, info=info)


def train_epochs(trainer: Trainer, options: Options, folder: Folder | None, data: str) -> None:
    """Say what is being trained, and run the epochs that are left."""
    print(
        f"{options.model} on {options.device}: {data}, --epochs {options.epochs} "
        f"--batch-size {options.batch_size} --lr {options.lr:g}",
        flush=True,
    )
    try:
        for epoch in range(len(trainer.history.loss) + 1, options.epochs + 1):
            trainer.epoch(epoch, options.epochs, progress=True)
            if folder:
                folder.save(trainer)
    except FloatingPointError:
        raise diverged(options, "the loss is no longer a number") from None
    except KeyboardInterrupt:
        if folder and folder.resume.exists():
            raise KeyboardInterrupt("interrupted; to go on, run it again with --resume") from None
        raise


def diverged(options: Options, sign: str) -> FloatingPointError:
    return FloatingPointError(f"training diverged: {sign}; try a lower --lr than {options.lr:g}")


def load_model(path: Path) -> tuple[minnn.nn.Layer, dict[str, Any]]:
    """The model in a run's folder, or in one of its checkpoints, and the file's ``info``."""
    file = path / MODEL if path.is_dir() else path
    if not file.exists():
        raise FileNotFoundError(f"there is no {file}; make a model with: minnn train --out DIR")
    info = read_info(file)
    try:
        name, shape, classes = info["architecture"], info["input_shape"], info["classes"]
        model = (
            GPT(len(info["vocabulary"])) if name == "gpt" else MODELS[name].build(shape, classes)
        )
    except KeyError, TypeError:
        raise _foreign(file) from None
    minnn.load(file, model)
    return model, info


def _foreign(file: Path) -> ValueError:
    return ValueError(
        f"{file} was not written by `minnn train --out`, so it does not say how to build its "
        "model; in Python, build the model and call minnn.load"
    )
