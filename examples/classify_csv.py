"""Learn to predict one column of a CSV file from the others, and test on a fifth of the rows."""

import argparse
import csv
from pathlib import Path

import numpy as np

import minnn
from minnn import nn, optim


def column(text: str) -> str | int:
    return int(text) if text.removeprefix("-").isdecimal() else text


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("target", type=column, help="a column's name, or its position: -1 is the last")
parser.add_argument("--drop", type=column, nargs="+", default=[], help="columns to leave out")
parser.add_argument("--missing", default="error", choices=["error", "fill", "drop"])
parser.add_argument("--encoding", default="utf-8")
parser.add_argument("--predict", metavar="FILE", help="a second file, whose rows to classify")
parser.add_argument("--out", default="predictions.csv", help="a new file for those classes")
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--steps", type=int, default=500, help="batches to train on, at least")
options = parser.parse_args()
out = Path(options.out).expanduser()
if options.predict and (out.exists() or not out.parent.is_dir()):
    parser.error(f"cannot make a new file at {out}; choose another name with --out")

try:
    table = minnn.data.load_csv(
        options.file, options.target, dtype="float64",
        drop=options.drop, missing=options.missing, encoding=options.encoding,
    )  # fmt: skip
    if options.predict:  # like= gives it the same features, and the same means for its gaps
        unknown = minnn.data.load_csv(
            options.predict, None, like=table, missing="fill", encoding=options.encoding
        )
except (OSError, ValueError) as error:
    parser.error(str(error))
classes, labels = np.unique(table.y.numpy(), return_inverse=True)  # grades 3 to 8 become 0 to 5
if not 2 <= len(classes) <= min(100, len(labels) // 2):
    parser.error(
        f"the target has {len(classes)} different values in {len(labels)} rows; "
        "choose a column of 2 to 100 classes, with several rows of each"
    )
print(f"{len(labels)} rows, {len(table.features)} features, {len(classes)} classes")

minnn.manual_seed(0)
(x, y), (x_test, y_test) = minnn.data.split(table.x, labels, fraction=0.2)
commonest = np.bincount(y.numpy()).argmax()
guessing = (y_test == commonest).mean().item()

# Columns come in any units. Scale by the range: a pixel that is nearly always 0 has a tiny
# standard deviation, and dividing by that would make it shout.
centre, spread = x.mean(axis=0), x.max(axis=0) - x.min(axis=0)
spread = minnn.where(spread > 0, spread, np.inf)  # a constant column has nothing to teach


def scaled(rows: minnn.Tensor) -> minnn.Tensor:
    return ((rows - centre) / spread).astype("float32").to_device(options.device)


x, x_test = scaled(x), scaled(x_test)
y, y_test = y.to_device(options.device), y_test.to_device(options.device)

model = nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, len(classes)))
model.to_device(options.device)
optimizer = optim.Adam(model.parameters(), lr=0.005, weight_decay=1e-4)
while optimizer.steps < options.steps:  # a small table needs many epochs, and a large one few
    minnn.fit(
        model, x, y, loss=minnn.cross_entropy, optimizer=optimizer,
        epochs=1, batch_size=64, progress=False,
    )  # fmt: skip

accuracy = minnn.evaluate(model, x_test, y_test).accuracy
print(f"{accuracy:.1%} of {len(y_test)} unseen rows; the commonest class gets {guessing:.1%}")
assert accuracy is not None
assert accuracy > guessing, "no better than guessing: these columns say little about the target"

if options.predict:
    answers = classes[minnn.predict(model, scaled(unknown.x)).argmax(axis=1).numpy()]
    with out.open("x", encoding="utf-8", newline="") as file:
        rows = [[table.classes[answer] if table.classes else answer] for answer in answers]
        csv.writer(file).writerows([["prediction"], *rows])
    print(f"wrote {len(answers)} predictions to {out}, in the order of the rows")
