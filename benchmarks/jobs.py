"""Inference, files and loaders, each paired with the same work in PyTorch, NumPy or pandas."""

import gzip
import shutil
from collections.abc import Iterator
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from cases import Case, random, tensor, values
from contestants import build
from PIL import Image, ImageDraw
from workloads import RACE

import minnn
from minnn import data, nn


def inference(size: str) -> Iterator[Case]:
    for name in ("mlp", "lenet"):
        workload, rows = RACE[name], {"small": 1, "large": 3000}[size]
        x = values(rows, *((1, 28, 28) if workload.takes_images else (784,)))
        y = random.integers(0, 10, rows)
        ours, theirs = build(nn, workload).to_device("jit"), build(torch.nn, workload).eval()
        peer = partial(_torch_predict, theirs, torch.tensor(x))
        yield f"predict({name})", partial(minnn.predict, ours, tensor(x)), peer
        yield (
            f"evaluate({name})",
            partial(minnn.evaluate, ours, tensor(x), tensor(y)),
            lambda peer=peer, y=torch.tensor(y): (peer().argmax(1) == y).float().mean().item(),  # noqa: B008
        )


@torch.no_grad()
def _torch_predict(model, x):
    outputs = torch.cat([model.eval()(rows) for rows in x.split(256)])
    model.train()
    return outputs


def checkpoints(size: str, folder: Path) -> Iterator[Case]:
    workload = RACE[{"small": "lenet", "large": "wide"}[size]]
    ours, theirs = build(nn, workload), build(torch.nn, workload)
    mine, other = folder / "minnn.safetensors", folder / "torch.safetensors"
    yield (
        "save",
        partial(minnn.save, mine, ours),
        partial(safetensors.torch.save_model, theirs, other),
    )
    yield (
        "load",
        partial(minnn.load, mine, ours),
        partial(safetensors.torch.load_model, theirs, other),
    )


def loaders(size: str, folder: Path) -> Iterator[Case]:
    rows = {"small": 150, "large": 42_000}[size]
    x, y = values(rows, 784), random.integers(0, 10, rows)
    ours, theirs = (tensor(x), tensor(y)), (torch.tensor(x), torch.tensor(y))

    def torch_parts(sizes):
        for picked in torch.randperm(rows).split(sizes):
            yield theirs[0][picked], theirs[1][picked]

    yield (
        "batches",
        lambda: sum(1 for _ in data.batches(*ours, batch_size=50, shuffle=True)),
        lambda: sum(1 for _ in torch_parts(50)),
    )
    yield "split", lambda: data.split(*ours), lambda: list(torch_parts(rows - rows // 10))

    table = folder / f"{size}.csv"
    pixels = (x[:, : {"small": 4, "large": 784}[size]] * 255).astype(int)
    frame = pd.DataFrame(pixels * (pixels > 200)).add_prefix("pixel")
    frame.insert(0, "label", y)
    frame.to_csv(table, index=False)
    yield "load_csv", partial(data.load_csv, table, "label"), partial(pd.read_csv, table)

    picture, side = folder / f"{size}.jpg", {"small": 200, "large": 3000}[size]
    image = Image.new("RGB", (side, side), "wheat")
    ImageDraw.Draw(image).ellipse(
        [side * f for f in (0.3, 0.2, 0.6, 0.7)], None, "navy", side // 30
    )
    image.save(picture)
    yield (
        "load_digit",
        partial(data.load_digit, picture),
        lambda: np.asarray(Image.open(picture).convert("L").resize((28, 28)), np.float32),
    )

    if size == "large":
        for file in resources.files("minnn_datasets").iterdir():
            if file.name.endswith(".gz"):
                shutil.copy(file, folder)
        yield "mnist", data.mnist, partial(_numpy_idx, folder)
        yield "load_idx", partial(data.load_idx, folder), partial(_numpy_idx, folder)


def _numpy_idx(folder: Path) -> list[np.ndarray]:
    raw = [
        np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8) for f in folder.glob("*-images*")
    ]
    return [pixels[16:].astype(np.float32) / 255 for pixels in raw]
