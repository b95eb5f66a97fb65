"""Train an LSTM to guess the next character of Shakespeare's plays, and let it write.

A recurrent network reads a text one character at a time, and carries a state from each to the
next. It is an ordinary layer in a Python loop, and autograd follows that loop back through time.
"""

import argparse
import math

import numpy as np

import minnn
from minnn import Tensor, nn, optim


class LSTMCell(nn.Layer):
    """One step of a long short-term memory (Hochreiter and Schmidhuber, 1997).

    Its state is the output h and the memory c. *Gates*, which run from 0 to 1, decide what the
    memory takes in, keeps and shows. It changes only by a product and a sum, so gradients go far.
    """

    def __init__(self, inputs: int, width: int) -> None:
        self.width, self.linear = width, nn.Linear(inputs + width, 4 * width)

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        sums = self.linear(minnn.concatenate([x, h], axis=1))
        take, keep, news, show = minnn.split(sums, self.width, axis=1)
        c = minnn.sigmoid(keep) * c + minnn.sigmoid(take) * minnn.tanh(news)
        return minnn.sigmoid(show) * minnn.tanh(c), c


class LanguageModel(nn.Layer):
    """From tokens (N, T) to scores (N, classes, T) for the token after each."""

    def __init__(self, classes: int, width: int) -> None:
        self.embedding, self.cell = nn.Embedding(classes, 32), LSTMCell(32, width)
        self.head = nn.Linear(width, classes)

    def forward(self, tokens: Tensor) -> Tensor:
        h = c = minnn.zeros(len(tokens), self.cell.width, device=tokens.device)
        outputs = []
        for column in tokens.T:
            h, c = self.cell(self.embedding(column), h, c)
            outputs.append(h)
        return minnn.swapaxes(self.head(minnn.stack(outputs, axis=1)), 1, 2)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--small", action="store_true", help="a small network on 100,000 characters")
options = parser.parse_args()
size, length, width, goal = (100_000, 16, 64, 2.4) if options.small else (None, 32, 128, 1.85)

minnn.manual_seed(0)
characters, tokens = np.unique(list(minnn.data.shakespeare()[:size]), return_inverse=True)
rows = np.lib.stride_tricks.sliding_window_view(tokens, length + 1)[::length]
x, y = (Tensor(part, device=options.device) for part in (rows[:, :-1], rows[:, 1:]))
cut = len(x) * 9 // 10

model = LanguageModel(len(characters), width).to_device(options.device)
optimizer = optim.Adam(model.parameters(), optim.linear_decay(0.02, math.ceil(cut / 32)))
history = minnn.fit(
    model, x[:cut], y[:cut], loss=minnn.cross_entropy, optimizer=optimizer, epochs=1,
    batch_size=32, validation=(x[cut:], y[cut:]), replay=True,
)  # fmt: skip

model.to_host()
written = [int(tokens[0])]
for _ in range(200):
    scores = minnn.predict(model, Tensor([written[-length:]]))[0, :, -1]
    written.append(minnn.multinomial(minnn.softmax(scores / 0.8), 1).item())
print("".join(characters[written]))

print(f"loss on the last tenth {history.val_loss[-1]:.3f}")
assert history.val_loss[-1] < goal
