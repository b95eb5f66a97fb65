"""A run's folder: what ``train --out`` writes, and ``--resume`` and ``predict`` read."""

import argparse
import tempfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

import minnn
from minnn.checkpoint import read_info
from minnn.cli.models import MODELS
from minnn.data.idx import Examples
from minnn.training.loop import History, Trainer

MODEL = "model.safetensors"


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


class Folder:
    """The folder of a new run, or of one to resume. Making it checks that it will serve."""

    def __init__(self, path: Path, resuming: bool) -> None:
        self.path, self.resuming = path.expanduser(), resuming
        files = [self.path / name for name in (MODEL, "resume.safetensors", "report.png")]
        self.model, self.resume, self.report = files
        self.info: dict[str, Any] = {}
        if resuming and not self.resume.exists():
            raise FileNotFoundError(
                f"nothing to resume: there is no {self.resume}, which is written when the first "
                "epoch ends; leave out --resume to start a run"
            )
        if not resuming and (earlier := [file.name for file in files if file.exists()]):
            raise FileExistsError(
                f"{path} holds an earlier run ({', '.join(earlier)}); "
                "add --resume to go on with it, or choose another --out"
            )

    def saved_options(self, args: argparse.Namespace) -> Options:
        """The options of the run to resume. Those given again must not differ."""
        try:
            options = Options(**read_info(self.resume)["options"])
        except KeyError, TypeError:
            raise _foreign(self.resume) from None
        # The device is no part of the experiment, and the data is compared by content, later.
        for name in ("model", "epochs", "batch_size", "lr", "seed", "limit"):
            if getattr(args, name) not in (None, saved := getattr(options, name)):
                flag = "--" + name.replace("_", "-")
                raise ValueError(
                    f"cannot resume with {flag} {getattr(args, name)}: the run in {self.path} had "
                    f"{f'no {flag}' if saved is None else f'{flag} {saved}'}; "
                    "leave that option out, or start a new run in another --out"
                )
        return options

    def begin(self, trainer: Trainer, options: Options, train: Examples, classes: int) -> None:
        """Find out now, not after an epoch, whether we can write. If resuming, load the run."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise OSError(
                f"cannot write to {self.path}: {error.strerror}; choose another folder for --out"
            ) from None
        self.info = {
            "architecture": options.model,
            "input_shape": train[0].shape[1:],
            "classes": classes,
            "options": asdict(options),
            "data_checksums": [zlib.crc32(np.ascontiguousarray(t._read()).data) for t in train],
        }
        if not self.resuming:
            return
        saved = read_info(self.resume)
        if saved.get("data_checksums") != self.info["data_checksums"]:
            raise ValueError(
                f"cannot resume with --data {options.data}: these are not the images and labels "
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


def load_model(path: Path) -> tuple[minnn.nn.Layer, dict[str, Any]]:
    """The model in a run's folder, or in one of its checkpoints, and the file's ``info``."""
    file = path / MODEL if path.is_dir() else path
    if not file.exists():
        raise FileNotFoundError(f"there is no {file}; make a model with: minnn train --out DIR")
    info = read_info(file)
    try:
        model = MODELS[info["architecture"]].build(info["input_shape"], info["classes"])
    except KeyError, TypeError:
        raise _foreign(file) from None
    minnn.load(file, model)
    return model, info


def _foreign(file: Path) -> ValueError:
    return ValueError(
        f"{file} was not written by `minnn train --out`, so it does not say how to build its "
        "model; in Python, build the model and call minnn.load"
    )
