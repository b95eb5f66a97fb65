"""Train one seeded model on "cpu" and on a faster device, and show where the time goes.

That device is the GPU, or else "jit". On "sim" the values are compared, and the work is counted.
"""

import argparse

import minnn
from minnn.backends import backend_for
from minnn.cli.models import MODELS
from minnn.cli.text import path, whole_number
from minnn.debug.comparison import Comparison, compare
from minnn.debug.profile import table

BATCH_SIZE = 64
SIZES = {
    "jit": (16, 32, 64, 128, 256, 512, 1024),
    "cuda": (16, 32, 64, 128, 256, 512, 1024, 2048),
    "sim": (16, 32, 64, 128, 256),
}
#: How each device differs from "cpu" within one op.
KERNELS = {
    "jit": "On jit a formula is one pass through memory, not one for each of its operations.\n"
    "A convolution copies no windows, and the cores share all large work. A plain product\n"
    "gains little, since NumPy hands that to compiled kernels too.",
    "cuda": "On cuda a formula is one kernel, in which each element has a thread of its own.\n"
    "These times include waiting for every kernel, so small ops show what a launch costs.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=SIZES, help="what cpu is up against (default: cuda, or else jit)")
    add("--model", choices=MODELS, default="mlp", help="the network (default: mlp)")
    add("--steps", type=whole_number(1, 900), metavar="N", help="(default: 200, or 10 on sim)")
    add("--seed", type=whole_number(0, 2**64 - 1), default=0, metavar="N", help="(default: 0)")
    add("--out", type=path, metavar="FILE", help="save the figure, as .png, .svg or .pdf")


def run(args: argparse.Namespace) -> None:
    if args.out is not None and args.out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--out names a picture, such as compare.png, not {args.out}")
    if args.out is not None and not args.out.parent.is_dir():
        raise FileNotFoundError(f"--out: there is no folder {args.out.parent}")
    device = args.device or ("cuda" if "cuda" in minnn.devices() else "jit")
    backend_for(device)
    if device == "sim":
        print("The simulator stands in for a GPU: values and counts, but no GPU times.")
    steps = args.steps or (10 if device == "sim" else 200)
    print(f"{args.model}, {steps} steps of {BATCH_SIZE} images, on cpu and {device}", flush=True)
    x, y = (part[: steps * BATCH_SIZE] for part in minnn.data.mnist()[0])
    result = compare(
        lambda: MODELS[args.model].build(x.shape[1:], 10), x, y, device,
        batch_size=BATCH_SIZE, sizes=SIZES[device], seed=args.seed,
    )  # fmt: skip
    for section in (_losses, _costs, *([] if device == "sim" else [_reasons]), _sweep):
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


def _reasons(result: Comparison) -> str:
    """The gain in two parts: from the kernels, and then from leaving Python out."""
    host, other, device = result.host, result.other, result.device
    assert host.ops and other.ops and host.seconds and other.seconds  # noqa: PT018
    ways = {
        "cpu: Python calls NumPy": host.seconds["compute"],
        f"{device}: Python launches each kernel": other.seconds_without_replay or 0,
        f"{device}: a recorded step is replayed": other.seconds["compute"],
    }
    steps = len(host.losses)
    rows = [(way, 1e6 * time / steps, host.seconds["compute"] / time) for way, time in ways.items()]
    spent = [{name: row.seconds or 0 for name, row in run.items()} for run in (host.ops, other.ops)]
    slowest = [
        (name, *(1e6 * run[name] / steps for run in spent))
        for name in sorted(spent[0], key=lambda name: -spent[0][name])[:8]
    ]
    return (
        f"Why they differ:\n{table(['how a step runs', 'us a step', 'times as fast'], rows)}\n\n"
        f"{table(['op, without replay', 'cpu us', f'{device} us'], slowest)}\n{KERNELS[device]}"
    )


def _sweep(result: Comparison) -> str:
    rows = [
        (
            size.n,
            *(None if t is None else 1e6 * t for t in (size.cpu, size.other, size.with_copies)),
            size.n**3,
            size.reads,
        )
        for size in result.sweep
    ]
    headers = [
        "n",
        "cpu us",
        f"{result.device} us",
        "with copies us",
        "multiply-adds",
        "global reads",
    ]
    lines = ["One product of two n x n matrices:", table(headers, rows)]
    if result.other.seconds is not None:
        for with_copies, case in ((False, "With the data in place"), (True, "Counting the copies")):
            n = result.crossover(with_copies)
            verdict = "does not win at these sizes" if n is None else f"wins from n = {n}"
            lines.append(f"{case}, {result.device} {verdict}.")
    return "\n".join(lines)
