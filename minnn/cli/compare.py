"""Train one seeded model on the CPU and on the GPU, and show where the time goes.

With no GPU the simulator takes its place: the values are compared, and the work is counted.
"""

import argparse

import minnn
from minnn.backends import backend_for
from minnn.cli.models import MODELS
from minnn.cli.text import path, whole_number
from minnn.debug.comparison import Comparison, compare
from minnn.debug.profile import table

BATCH_SIZE = 64
STEPS = {"cuda": 200, "sim": 10}
SIZES = {"cuda": (16, 32, 64, 128, 256, 512, 1024, 2048), "sim": (16, 32, 64, 128, 256)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=STEPS, help="what the CPU is up against (default: cuda, or else sim)")
    add("--model", choices=MODELS, default="mlp", help="the network (default: mlp)")
    add("--steps", type=whole_number(1, 900), metavar="N", help="(default: 200, or 10 on sim)")
    add("--seed", type=whole_number(0, 2**64 - 1), default=0, metavar="N", help="(default: 0)")
    add("--out", type=path, metavar="FILE", help="save the figure, as .png, .svg or .pdf")


def run(args: argparse.Namespace) -> None:
    if args.out is not None and args.out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--out names a picture, such as compare.png, not {args.out}")
    if args.out is not None and not args.out.parent.is_dir():
        raise FileNotFoundError(f"--out: there is no folder {args.out.parent}")
    device = args.device or minnn.devices()[-1]
    backend_for(device)
    if device == "sim":
        print("The simulator stands in for a GPU: values and counts, but no GPU times.")
    steps = args.steps or STEPS[device]
    print(f"{args.model}, {steps} steps of {BATCH_SIZE} images, on cpu and {device}", flush=True)
    x, y = (part[: steps * BATCH_SIZE] for part in minnn.data.mnist()[0])
    result = compare(
        lambda: MODELS[args.model].build(x.shape[1:], 10), x, y, device,
        batch_size=BATCH_SIZE, sizes=SIZES[device], seed=args.seed,
    )  # fmt: skip
    for section in (_losses, _costs, _sweep):
        print(f"\n{section(result)}")
    if args.out is not None:
        minnn.plot.comparison(result).savefig(args.out, dpi=150)
        print(f"\nwrote {args.out}")


def _losses(result: Comparison) -> str:
    pairs = list(enumerate(zip(result.host.losses, result.other.losses, strict=True), 1))
    shown = pairs[::-1][:: max(1, len(pairs) // 10)][::-1]
    rows = [(step, f"{host:.6f}", f"{other:.6f}") for step, (host, other) in shown]
    text = table(["step", "cpu loss", f"{result.device} loss"], rows)
    return f"{text}\nlargest difference: {result.largest_difference:.1e}"


def _costs(result: Comparison) -> str:
    counts, rows = result.other.profile, []
    for name, each in (("cpu", result.host), (result.device, result.other)):
        if each.seconds is not None:
            rows.append((name, *(1000 * seconds for seconds in each.seconds.values())))
    text = table(["device", "compile ms", "copy ms", "compute ms"], rows)
    return (
        f"{text}\non {result.device}: {counts.launches:,} launches, and {len(counts.copies)} "
        f"copies of {sum(copy.nbytes for copy in counts.copies):,} bytes in all"
    )


def _sweep(result: Comparison) -> str:
    rows = [
        (
            size.n,
            *(None if t is None else 1e6 * t for t in (size.cpu, size.gpu, size.gpu_with_copies)),
            size.n**3,
            size.reads,
        )
        for size in result.sweep
    ]
    headers = ["n", "cpu us", "gpu us", "with copies us", "multiply-adds", "global reads"]
    lines = ["One product of two n x n matrices:", table(headers, rows)]
    if result.other.seconds is not None:
        for with_copies, case in ((False, "With the data in place"), (True, "Counting the copies")):
            n = result.crossover(with_copies)
            verdict = "does not win at these sizes" if n is None else f"wins from n = {n}"
            lines.append(f"{case}, the GPU {verdict}.")
    return "\n".join(lines)
