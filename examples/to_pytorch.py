"""Train a model in minnn, load its file in PyTorch, and get the same scores. Needs torch."""

import argparse
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

import minnn


def build(nn: ModuleType) -> Any:
    """The two libraries agree on the layers' names and arguments, and on the weights' shapes."""
    return nn.Sequential(
        nn.Conv2d(1, 8, 5, stride=2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(8 * 6 * 6, 10),
    )  # fmt: skip


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--small", action="store_true", help="1,000 images")
options = parser.parse_args()
rows, goal = (1000, 0.6) if options.small else (60_000, 0.95)

minnn.manual_seed(0)
training, test = minnn.data.mnist()
x, y = (tensor[:rows].to_device(options.device) for tensor in training)
images, labels = (tensor[:rows].numpy() for tensor in test)

model = build(minnn.nn).to_device(options.device)
optimizer = minnn.optim.Adam(model.parameters(), lr=0.005)
minnn.fit(model, x, y, loss=minnn.cross_entropy, optimizer=optimizer, epochs=1, batch_size=32)
ours = minnn.predict(model, minnn.Tensor(images, device=options.device)).to_host().numpy()

twin = build(torch.nn)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "model.safetensors"
    minnn.save(path, model)
    twin.load_state_dict(load_file(path))
with torch.no_grad():
    theirs = twin.eval()(torch.from_numpy(images)).numpy()  # eval(): the saved batch statistics

accuracy, gap = np.mean(theirs.argmax(axis=1) == labels), np.abs(ours - theirs).max()
print(f"test accuracy in PyTorch {accuracy:.2%}; its scores are within {gap:.1e} of minnn's")
assert accuracy > goal
assert gap < 1e-3
