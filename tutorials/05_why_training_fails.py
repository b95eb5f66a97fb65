"""
5. Why training fails
=====================

Break a network on purpose, and learn what each failure looks like.

After this lesson you can recognise a bad learning rate, a bad initialisation, vanishing gradients
and overfitting from their plots, and you know what dropout and batch norm do about them.
"""

import matplotlib.pyplot as plt

import minnn
from minnn import nn, optim

device = "cpu"  # or "cuda"

# %%
# A test bench
# ------------
# Every experiment changes one thing and keeps the rest, the seed included. A few thousand pictures
# are enough to see the effects, and keep each run short.

(x, y), _ = minnn.data.mnist()
validation = x[-2000:].to_device(device), y[-2000:].to_device(device)
x, y = x[:4000].to_device(device), y[:4000].to_device(device)


def network(depth=1, width=64, after=lambda: [nn.ReLU()]):
    """``depth`` hidden linear layers, each followed by the layers that ``after`` makes."""
    minnn.manual_seed(0)
    layers = [nn.Flatten()]
    for inputs in [784] + [width] * (depth - 1):
        layers += [nn.Linear(inputs, width), *after()]
    return nn.Sequential(*layers, nn.Linear(width, 10)).to_device(device)


def train(model, lr=0.02, epochs=8, rows=4000):
    return minnn.fit(
        model,
        x[:rows],
        y[:rows],
        loss=minnn.cross_entropy,
        optimizer=optim.SGD(model.parameters(), lr=lr, momentum=0.9),
        epochs=epochs,
        batch_size=50,
        validation=validation,
        progress=False,
    )


def compare(runs):
    for name, history in runs.items():
        losses = f"loss {history.loss[-1]:.3f}, validation loss {history.val_loss[-1]:.3f}"
        print(f"{name:14} {losses}, accuracy {history.val_accuracy[-1]:.1%}")
    minnn.plot.history(runs)
    plt.show()


# %%
# The learning rate
# -----------------
# The gradient describes the loss only close to where we stand. With too small a step, the loss
# falls steadily and far too slowly. With too large a step, we jump across the valley and land
# higher on its other side.
#
# Remember the number 2.30. It is ln 10, the loss of a model that has learnt nothing.

compare({f"rate {lr}": train(network(), lr) for lr in (0.0002, 0.02, 1.0)})

# %%
# Try rates a factor of ten apart, and take the largest at which the loss falls smoothly.
#
# Far beyond that, each overshoot makes the next gradient larger, until the numbers no longer fit in
# float32. ``fit`` stops when it sees this. Inside ``detect_nan``, you also learn which operation
# overflowed first.

try:
    with minnn.detect_nan():
        train(network(depth=3), lr=1e6)
except FloatingPointError as error:
    print(error)

# %%
# Initialisation
# --------------
# Each layer multiplies the size of its signal by some factor. Over eight layers, a factor of one
# half leaves 1/256, and a factor of two gives 256.
#
# A sum of n random terms has n times the variance of one, and ReLU then removes half of the mean
# square. So weights with a variance of 2 / n keep the size steady. This is *He initialisation*, or
# ``kaiming_normal_``. The default, which is PyTorch's, has a sixth of that variance. It serves a
# few layers well, but look at it in eight.
#
# ``layer_statistics`` runs a single batch, so it shows the trouble before any training.

minnn.plot.layer_statistics(network(depth=8), x[:200], y[:200])
plt.show()

# %%
# The outputs shrink from layer to layer until little but the biases is left, and the gradients
# shrink a thousandfold on their way back. Here is the same network with He's weights: mind the
# scales of the axes.


def initialised(model, fill):
    for layer in model:
        if isinstance(layer, nn.Linear):
            fill(layer.weight)
    return model


minnn.plot.layer_statistics(
    initialised(network(depth=8), nn.init.kaiming_normal_), x[:200], y[:200]
)
plt.show()

# %%
# Training confirms it. We add a third start, all zeros, which fails at any depth: units that start
# equal get equal gradients and stay equal, and through a zero weight no gradient passes at all.
# Its line lies hidden under the default's, at 2.30.

compare(
    {
        "zeros": train(initialised(network(depth=8), nn.init.zeros_)),
        "default": train(network(depth=8)),
        "He": train(initialised(network(depth=8), nn.init.kaiming_normal_)),
    }
)

# %%
# Vanishing gradients
# -------------------
# The activation has a factor of its own. A sigmoid's slope is at most 1/4, and the chain rule
# multiplies by it once for every layer. Even with well-scaled weights (*Xavier's*, the counterpart
# of He's for S-shaped curves), the outputs look healthy while the first layers get almost no
# gradient.

sigmoids = initialised(network(depth=6, after=lambda: [nn.Sigmoid()]), nn.init.xavier_normal_)
minnn.plot.layer_statistics(sigmoids, x[:200], y[:200])
plt.show()

# %%
# Batch norm
# ----------
# One cure is ReLU, whose slope is 1 wherever it is active. Another is to stop hoping for the right
# scale and enforce it. *Batch norm* subtracts each feature's mean over the batch and divides by its
# standard deviation, then applies a scale and a shift that are learnt. The signal that a sigmoid
# shrank is stretched back, and so is its gradient.

normalised = network(depth=6, after=lambda: [nn.BatchNorm1d(64), nn.Sigmoid()])
initialised(normalised, nn.init.xavier_normal_)
compare({"sigmoids": train(sigmoids), "batch norm": train(normalised)})

# %%
# Overfitting
# -----------
# So far the training loss would not fall. The opposite failure looks like success. Give a wide
# network only 500 pictures, and it learns them by heart: the training loss goes to zero, while the
# validation loss turns round and climbs.
#
# *Dropout* makes learning by heart harder. At each step it zeroes a random part of its inputs, so
# no answer can rest on a few particular pixels or units. We drop half of each.

wide = network(width=256)
dropped = nn.Sequential(
    nn.Dropout(0.5), network(width=256, after=lambda: [nn.ReLU(), nn.Dropout()])
)
compare(
    {
        "500 pictures": train(wide, lr=0.05, epochs=50, rows=500),
        "with dropout": train(dropped, lr=0.05, epochs=50, rows=500),
    }
)

# %%
# With dropout the training loss is worse and the validation results are better, and only those
# count. It helps, but it is no match for more data: the small network at the top of this page did
# better, on 4,000 pictures.
#
# Two modes
# ---------
# Dropout and batch norm behave differently once training is over. Dropout lets everything through,
# having scaled the survivors up during training so that the average stays the same. Batch norm uses
# the statistics that it collected, in place of the batch's. ``fit``, ``evaluate`` and ``predict``
# choose the mode for you. When you call a model yourself, choose it with ``train()`` or ``eval()``.

dropout, ones = nn.Dropout(0.5), minnn.ones(8, device=device)
print("training:  ", dropout.train()(ones))
print("evaluation:", dropout.eval()(ones))

# %%
# What to look at first
# ---------------------
# - **A loss that jumps about, or NaN:** the rate is too high. Try a tenth of it.
# - **A slow, steady fall:** the rate is too low. Try ten times as much.
# - **A loss stuck at ln(classes):** no gradient arrives. Draw ``layer_statistics``.
# - **A validation loss that climbs:** overfitting. Find more data, add dropout, or stop earlier.
#
# Try this
# --------
# - Draw ``layer_statistics`` for the model trained at rate 1.0. How many of its ReLUs are left?
# - At what depth does the default initialisation stop working? Does batch norm rescue it?
# - Replace dropout by ``weight_decay=0.01`` in the optimizer.
