"""Read a digit from each picture, or continue a prompt, with a model from `minnn train --out`."""

import argparse
import glob
import os
import sys
from pathlib import Path
from typing import Any

import minnn
from minnn import Tensor
from minnn.cli.gpt import continued
from minnn.cli.runs import load_model
from minnn.cli.text import one_line, path, positive_number, printable, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=path, metavar="DIR", help="the run's folder, or a checkpoint in it")
    add("inputs", nargs="+", metavar="PICTURE|PROMPT", help="PNG or JPEG files; for gpt, a text")
    # It takes no file name, because `--show *.png` would then overwrite the first picture.
    add("--show", action="store_true", help="draw what the network saw into DIR/seen.png")
    add("--length", type=whole_number(1, 100_000), metavar="N", help="characters (default: 300)")
    add("--temperature", type=positive_number, help="higher is more daring (default: 0.8)")
    add("--seed", type=whole_number(0, 2**64 - 1), metavar="N", help="(default: 0)")


def run(args: argparse.Namespace) -> None:
    model, info = load_model(args.run)
    given = {name: value for name in ("length", "temperature") if (value := getattr(args, name))}
    if info["architecture"] == "gpt":
        if args.show:
            raise ValueError(f"--show is for pictures, and the model in {args.run} writes text")
        minnn.manual_seed(args.seed or 0)
        print(printable(continued(model, info["vocabulary"], " ".join(args.inputs), **given)))
    elif given or args.seed is not None:
        raise ValueError("--length, --temperature and --seed are for a run of --model gpt")
    else:
        _read_pictures(args, model, info)


def _read_pictures(args: argparse.Namespace, model: minnn.nn.Layer, info: dict[str, Any]) -> None:
    if not _reads_digits(model, info):
        raise ValueError(
            f"the model in {args.run} was trained on {info['options']['data']}, and cannot read "
            "the ten digits in 28x28 pixels; make one with: minnn train --model lenet --out DIR"
        )
    names = [name for pattern in args.inputs for name in _matches(pattern)]
    seen, answers = [], []
    for name in names:
        try:
            image = minnn.data.load_digit(name)[None]
        except (ValueError, OSError) as error:  # the other pictures still get their answers
            if len(names) == 1:
                raise
            print(one_line(f"minnn predict: {error}"), file=sys.stderr)
            continue
        chances = minnn.softmax(minnn.predict(model, image))
        seen.append(image)
        answers.append(f"{int(chances.argmax())} ({chances.max():.1%})")
        print(one_line(f"{name}: {answers[-1]}"), flush=True)
    if args.show and seen:
        _draw(minnn.concatenate(seen), answers, args.run if args.run.is_dir() else args.run.parent)
    if unread := len(names) - len(seen):
        raise ValueError(f"could not read {unread} of the {len(names)} pictures")


def _reads_digits(model: minnn.nn.Layer, info: dict[str, Any]) -> bool:
    """IDX files do not say what they show, so a model of another set is tried on MNIST."""
    if info["options"]["data"] == "mnist":
        return True
    if info["input_shape"] != [1, 28, 28] or info["classes"] != 10:
        return False
    x, y = (part[:1000] for part in minnn.data.mnist()[1])
    return (minnn.evaluate(model, x, y).accuracy or 0) > 0.5


def _matches(name: str) -> list[str]:
    """The files that ``*`` and ``?`` stand for, which the shells of Windows leave to us."""
    pattern = os.path.expanduser(name).replace("[", "[[]")  # a bracket stands for itself
    return [name] if os.path.exists(name) else sorted(glob.glob(pattern)) or [name]


def _draw(seen: Tensor, answers: list[str], folder: Path) -> None:
    from matplotlib.figure import Figure

    page = Figure(layout="constrained")
    minnn.plot.images(seen, answers, figure=page).savefig(folder / "seen.png")
    print(f"wrote {folder / 'seen.png'}", file=sys.stderr)
