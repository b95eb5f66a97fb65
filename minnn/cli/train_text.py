"""``minnn train --model gpt``: learn nine tenths of a text, and be tested on the last."""

import argparse
import math
import os
import unicodedata
from contextlib import nullcontext

import numpy as np

import minnn
from minnn import Tensor, optim
from minnn.cli.gpt import CONTEXT, GPT, continued, encode, next_token_loss
from minnn.cli.models import Sizes, rise_and_fall
from minnn.cli.runs import Options, claim, diverged, train_epochs
from minnn.cli.text import printable
from minnn.data.batching import spans
from minnn.training.loop import Trainer

# Chosen on the first nine tenths of the plays alone, by holding out the last tenth of those.
SIZES = Sizes(epochs=4, batch_size=32, lr=0.01)
FEWEST, MOST = 1000, 20_000_000  # characters


def choose(args: argparse.Namespace) -> Options:
    """The options given, and the recipe for the rest."""
    sizes = args.epochs or SIZES.epochs, args.batch_size or SIZES.batch_size, args.lr or SIZES.lr
    return Options("gpt", *sizes, args.seed or 0, args.limit, test_sample=None)


def run(args: argparse.Namespace, options: Options) -> None:
    text = _read(options.data, options.limit)
    vocabulary, cut = "".join(sorted(set(text))), len(text) * 9 // 10
    tokens = encode(text, vocabulary)
    # The windows of a short text overlap, so that an epoch still has a fair number of steps.
    train = _windows(tokens[:cut], min(CONTEXT, max(CONTEXT // 4, cut // 10_000)), options.device)
    minnn.manual_seed(options.seed)
    model = GPT(len(vocabulary)).to_device(options.device)
    steps = options.epochs * len(spans(len(train[0]), options.batch_size))
    rate = rise_and_fall(options.lr, steps)
    optimizer = optim.AdamW(model.parameters(), rate, betas=(0.9, 0.99), weight_decay=0.1)
    trainer = Trainer(model, *train, next_token_loss, optimizer, options.batch_size, replay=True)
    with claim(args.out) if args.out else nullcontext() as folder:
        if folder:
            folder.begin(trainer, options, train, len(vocabulary), args.resume, vocabulary)
        data = f"{cut:,} training and {len(text) - cut:,} test characters"
        train_epochs(trainer, options, folder, data)
    loss = _mean_loss(model, *_windows(tokens[cut:], CONTEXT, options.device), options.batch_size)
    if not loss < 10 * math.log(len(vocabulary)):  # an untrained model's is that logarithm
        raise diverged(options, f"the test loss is {loss:.3g}")
    print(f"\n{printable(continued(model.to_host(), vocabulary, text[0]))}\n")
    if folder:
        print(f"wrote {folder.model}")
    print(f"test loss {loss:.3f}")


def _read(source: str, limit: int | None) -> str:
    if source == "shakespeare":
        text = minnn.data.shakespeare()[:limit]
    elif not os.path.isfile(source):
        raise ValueError(f"there is no file {source}; gpt's --data is shakespeare or a text file")
    else:
        try:
            with open(source, encoding="utf-8-sig") as file:
                text = unicodedata.normalize("NFC", file.read(min(limit or MOST + 1, MOST + 1)))
        except UnicodeDecodeError:
            text = "\0"
    if "\0" in text:
        raise ValueError(f"{source} is not plain text in UTF-8; save it again as that")
    if not FEWEST <= len(text) <= MOST or len(set(text)) < 2:
        raise ValueError(
            f"gpt needs {FEWEST:,} to {MOST:,} characters, of two kinds or more, and {source} "
            f"gave {'more' if len(text) > MOST else f'{len(text):,}'}; --limit cuts a long text"
        )
    return text


def _windows(tokens: Tensor, stride: int, device: str) -> tuple[Tensor, Tensor]:
    """Rows of CONTEXT tokens, and as their targets the same rows one token further on."""
    rows = np.lib.stride_tricks.sliding_window_view(tokens.numpy(), CONTEXT + 1)[::stride]
    return Tensor(rows[:, :-1], device=device), Tensor(rows[:, 1:], device=device)


def _mean_loss(model: GPT, x: Tensor, y: Tensor, batch_size: int) -> float:
    """A batch at a time: with thousands of kinds of character, all the scores would not fit."""
    with minnn.no_grad():
        parts = minnn.data.batches(x, y, batch_size=batch_size)
        return sum(float(next_token_loss(model(a), b)) * len(a) for a, b in parts) / len(x)
