"""Train an image classifier and print its accuracy on the test set, or a GPT and print its loss.

Sizes that are not given come from the model's recipe or, with --resume, from the saved run.
"""

import argparse
import dataclasses
import os
from contextlib import nullcontext

import numpy as np

import minnn
from minnn import Tensor
from minnn.backends import DEVICES, backend_for
from minnn.cli import train_text
from minnn.cli.models import MODELS
from minnn.cli.report import write_report
from minnn.cli.runs import Options, claim, diverged, saved_options, train_epochs
from minnn.cli.text import path, positive_number, whole_number
from minnn.data.batching import spans
from minnn.data.idx import Examples
from minnn.training.loop import Trainer

FAST = ("lenet", "gpt")  # these run on "jit" by default: they train long enough to repay compiling
MNIST_INK = 88  # the mean sum of an image's squared pixels
SIM_TEST_SAMPLE = 1000  # from all over the test set: MNIST's first half is the harder one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # No option has a default here, because --resume must know which ones were given.
    add, count = parser.add_argument, whole_number(1)
    add("--device", choices=DEVICES, help="where to compute (default: cpu; jit for lenet and gpt)")
    add("--model", choices=[*MODELS, "gpt"], help="the network (default: mlp)")
    add("--data", help="mnist, fashion or a folder of IDX files; for gpt, shakespeare or a file")
    add("--epochs", type=count, metavar="N", help="passes through the training set")
    add("--batch-size", type=count, metavar="ROWS", help="images, or windows of text, in each step")
    add("--lr", type=positive_number, help="the peak learning rate; it then falls to zero")
    add("--seed", type=whole_number(0, 2**64 - 1), metavar="N", help="(default: 0)")
    add(
        "--limit", type=count, metavar="ROWS", help="cut the training and the test set, or the text"
    )
    add("--out", type=path, metavar="DIR", help="save the model each epoch, and a report")
    add("--resume", action="store_true", help="go on with the run in DIR")


def run(args: argparse.Namespace) -> None:
    if args.resume and args.out is None:
        raise ValueError("--resume needs --out DIR, the folder of the run to go on with")
    if args.data == "":  # as an unset shell variable gives; it must not pass for the default
        raise ValueError("--data is empty: give mnist, fashion, a folder or, for gpt, a text file")
    saved = saved_options(args) if args.resume else None
    model = saved.model if saved else args.model
    named = ("shakespeare",) if model == "gpt" else ("mnist", "fashion")
    device = args.device or (saved.device if saved else "jit" if model in FAST else "cpu")
    source = args.data or (saved.data if saved else named[0])
    if source not in named:
        source = os.path.abspath(path(source))  # for --resume from elsewhere
    backend_for(device)  # a missing GPU is reported before the data is read
    if model == "gpt":
        options = saved or train_text.choose(args)
        train_text.run(args, dataclasses.replace(options, device=device, data=source))
    else:
        _classify(args, saved, device, source)


def _classify(args: argparse.Namespace, saved: Options | None, device: str, source: str) -> None:
    train, test = _load(source)
    classes = _count_classes(train[1], test[1])
    options = dataclasses.replace(saved or _choose(args, train[0]), device=device, data=source)
    train = _cut(train, options.limit)
    test = _sample(test, options.test_sample) if options.test_sample else _cut(test, options.limit)
    trainer = _prepare(options, train, classes)
    with claim(args.out) if args.out else nullcontext() as folder:
        if folder:
            folder.begin(trainer, options, train, classes, args.resume)
        data = f"{trainer.rows:,} training and {len(test[0]):,} test images"
        train_epochs(trainer, options, folder, data)
        scores = minnn.predict(trainer.model, test[0].to_device(device)).to_host()
        result = f"test accuracy {_accuracy(trainer, options, scores, test[1]):.1%}"
        if folder:
            write_report(folder.report, f"{options.model}: {result}", trainer, test, scores)
            print(f"wrote {folder.model} and {folder.report}")
    print(result)


def _load(source: str) -> tuple[Examples, Examples]:
    if source == "mnist":
        return minnn.data.mnist()
    return minnn.data.fashion_mnist() if source == "fashion" else minnn.data.load_idx(source)


def _count_classes(*labels: Tensor) -> int:
    if labels[0].min() == labels[0].max():
        raise ValueError("every training image has the same label, so there is nothing to learn")
    return 1 + max(int(each.max()) for each in labels)


def _choose(args: argparse.Namespace, images: Tensor) -> Options:
    """The options given, and the model's recipe for the rest."""
    name = args.model or "mlp"
    sizes, sim, test_sample = MODELS[name].sizes, MODELS[name].sim, None
    if args.device == "sim" and args.limit is None and len(images) > (sim.limit or 0):
        sizes, test_sample = sim, SIM_TEST_SAMPLE
        print(
            f"sim runs every thread in turn, so this trains on part of the data, {sim.limit:,} of "
            f"{len(images):,} images; --limit sets how many"
        )
    epochs, limit = args.epochs or sizes.epochs, args.limit or sizes.limit
    rows = min(len(images), limit or len(images))  # few need small batches, to make enough steps
    batch_size = args.batch_size or min(sizes.batch_size, max(32, rows // 100))
    # Smaller batches, and larger or brighter images than MNIST's, diverge at the recipe's rate.
    lr = sizes.lr * min(1, batch_size / sizes.batch_size)
    if args.data not in (None, "mnist"):
        sample = images[:: 1 + len(images) // 1000]
        lr /= max(1, (sample * sample).sum().item() / len(sample) / MNIST_INK)
    lr = args.lr or float(f"{lr:.2g}")
    return Options(name, epochs, batch_size, lr, args.seed or 0, limit, test_sample)


def _cut(examples: Examples, limit: int | None) -> Examples:
    """The first rows; but evenly spaced ones from a set sorted by class, to get every class."""
    x, y = examples
    if limit is None or limit >= len(y):
        return examples
    if np.count_nonzero(np.diff(y.numpy())) < len(np.unique(y)):
        return _sample(examples, limit)
    return x[:limit], y[:limit]


def _sample(examples: Examples, count: int) -> Examples:
    x, y = examples
    rows = np.unique(np.linspace(0, len(y) - 1, count, dtype=np.int64))
    return x[rows], y[rows]


def _prepare(options: Options, train: Examples, classes: int) -> Trainer:
    recipe, (x, y) = MODELS[options.model], (each.to_device(options.device) for each in train)
    minnn.manual_seed(options.seed)
    model = recipe.build(x.shape[1:], classes).to_device(options.device)
    steps = options.epochs * len(spans(len(x), options.batch_size))
    optimizer = recipe.optimizer(model, options.lr, steps)
    return Trainer(model, x, y, recipe.loss(), optimizer, options.batch_size)


def _accuracy(trainer: Trainer, options: Options, scores: Tensor, labels: Tensor) -> float:
    """The fraction of right answers, unless they show that the run blew up."""
    if not np.isfinite(scores.numpy()).all():
        raise diverged(options, "the outputs are no longer numbers")
    wrong = float(np.mean(scores.numpy().argmax(axis=1) != labels.numpy()))
    guessing = wrong > 0.9 * (1 - np.bincount(labels.numpy()).max() / len(labels))
    # Cross-entropy is so stable that a run can explode, lose its ReLUs and never reach NaN.
    losses = trainer.history.loss
    worst, untrained = max(losses), np.log(scores.shape[1])
    if worst > 100 * untrained or (guessing and worst > min(2 * untrained, 1.25 * losses[0])):
        start = min(untrained, losses[0])
        raise diverged(options, f"the loss rose from {start:.2g} to {worst:.3g}")
    if guessing:
        print("this is little better than guessing: try more --epochs, or another --lr")
    return 1 - wrong
