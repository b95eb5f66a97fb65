"""Read one digit from each picture, with a model that `minnn train --out DIR` made."""

import argparse
import sys
from pathlib import Path

import minnn
from minnn import Tensor
from minnn.cli.runs import load_model
from minnn.cli.text import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="DIR", help="the run's folder, or a checkpoint in it")
    add("pictures", nargs="+", metavar="PICTURE", help="a photo, scan or drawing: PNG or JPEG")
    # It takes no file name, because `--show *.png` would then overwrite the first picture.
    add("--show", action="store_true", help="draw what the network saw into DIR/seen.png")


def run(args: argparse.Namespace) -> None:
    path = args.run.expanduser()
    model, info = load_model(path)
    if info["input_shape"] != [1, 28, 28] or info["options"]["data"] == "fashion":
        raise ValueError(
            f"the model in {path} was trained on {info['options']['data']}, not on digits of "
            "28x28 pixels; make one with: minnn train --model lenet --out DIR"
        )
    seen, answers = [], []
    for name in args.pictures:
        try:
            image = minnn.data.load_digit(name)[None]
        except (ValueError, OSError) as error:  # the other pictures still get their answers
            if len(args.pictures) == 1:
                raise
            print(one_line(f"minnn predict: {error}"), file=sys.stderr)
            continue
        chances = minnn.softmax(minnn.predict(model, image))
        seen.append(image)
        answers.append(f"{int(chances.argmax())} ({chances.max():.1%})")
        print(one_line(f"{name}: {answers[-1]}"), flush=True)
    if args.show and seen:
        _draw(minnn.concatenate(seen), answers, path if path.is_dir() else path.parent)
    if unread := len(args.pictures) - len(seen):
        raise ValueError(f"could not read {unread} of the {len(args.pictures)} pictures")


def _draw(seen: Tensor, answers: list[str], folder: Path) -> None:
    from matplotlib.figure import Figure

    page = Figure(layout="constrained")
    minnn.plot.images(seen, answers, figure=page).savefig(folder / "seen.png")
    print(f"wrote {folder / 'seen.png'}", file=sys.stderr)
