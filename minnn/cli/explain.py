"""Show an op's formula, its NumPy code and its CUDA kernel, read from minnn's source."""

import argparse

import minnn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("op", metavar="OP", help="such as matmul, relu or conv2d")


def run(args: argparse.Namespace) -> None:
    minnn.explain(args.op)
