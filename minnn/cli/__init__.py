"""The command ``minnn``. Each command is a module with ``add_arguments(parser)`` and ``run(args)``.

A command fails by raising. ``main`` turns that into one line and an exit status.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import minnn
from minnn.cli import compare, doctor, explain, predict, train
from minnn.cli.text import one_line

COMMANDS = {
    "train": (train, "train an image classifier, by default on MNIST, or a language model"),
    "predict": (predict, "read digits from pictures, or continue a text, with a trained model"),
    "compare": (compare, "train on cpu and on jit or a GPU, and see where the time goes"),
    "doctor": (doctor, "show the versions, and try each device"),
    "explain": (explain, "show an op's formula, NumPy code and kernels"),
}

# What bad input or a machine's state can cause. Anything else is our bug, and keeps its traceback.
EXPECTED = (ValueError, OSError, ImportError, MemoryError, FloatingPointError, minnn.DeviceError)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, one_line(f"{self.prog}: {message} (see {self.prog} --help)") + "\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    parser = Parser(prog="minnn", description=minnn.__doc__)
    parser.add_argument("--version", action="version", version=f"minnn {minnn.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=module.__doc__))
    args = parser.parse_args(argv)
    try:
        COMMANDS[args.command][0].run(args)
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        return _fail(args.command, str(interrupt) or "interrupted", 130)
    except BrokenPipeError:  # whoever was reading, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except EXPECTED as error:
        return _fail(args.command, str(error) or type(error).__name__, 1)
    return 0


def _fail(command: str, message: str, status: int) -> int:
    print(one_line(f"minnn {command}: {message}"), file=sys.stderr)
    return status
