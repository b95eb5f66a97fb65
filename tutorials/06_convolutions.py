"""
6. Convolutions
===============

Train LeNet to 99%, then compute one convolution in five ways.

After this lesson you can compute a convolution by hand, work out the shapes in a convolutional
network, train one, and say what each convolution algorithm trades for its speed.
"""

import math
import timeit

import matplotlib.pyplot as plt
import numpy as np

import minnn
from minnn import Tensor, nn, optim

device = "jit"  # compiled kernels on your CPU; or "cpu", which is slower; or "cuda"

minnn.manual_seed(0)
(x, y), (x_test, y_test) = minnn.data.mnist()

# %%
# One filter
# ----------
# A linear layer does not know that its inputs form a picture. Having learnt a stroke in one place,
# it must learn it again one pixel to the left.
#
# A *convolution* learns a small *filter* and uses it everywhere. Lay the filter on a window of the
# picture, multiply the numbers that meet, and add them up: that is one output pixel. Then slide on.
# This filter responds where the right of its window is brighter than the left.

edge = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.float32)
picture = x[0, 0].numpy()

by_hand = np.zeros((26, 26), np.float32)  # a window of 3 fits in 28 - 3 + 1 places
for row in range(26):
    for column in range(26):
        by_hand[row, column] = (picture[row : row + 3, column : column + 3] * edge).sum()

# %%
# ``conv2d`` does that for a batch of pictures (N, C, H, W) and a bank of filters (F, C, kh, kw).
# A filter spans all C input *channels*, and makes one output channel. Our second filter is the
# first on its side.

filters = Tensor([[edge], [edge.T]])
maps = minnn.conv2d(x[:1], filters)
print(x[:1].shape, "with", filters.shape, "->", maps.shape)
np.testing.assert_allclose(maps[0, 0].numpy(), by_hand, atol=1e-5)

# %%
# ReLU keeps the positive responses. *Max pooling* then keeps the largest of each 2 by 2 square: the
# next layer learns that there was an edge about here, and has a quarter of the pixels to look at.
# Below, red is positive and blue negative.

pooled = minnn.max_pool2d(minnn.relu(maps), 2)

figure, axes = plt.subplots(1, 5, figsize=(9, 2.2), layout="constrained")
panels = [x[0, 0], *maps[0], *pooled[0]]
titles = ["picture", "filter 0", "filter 1", "0, pooled", "1, pooled"]
for ax, panel, title in zip(axes, panels, titles, strict=True):
    limit = abs(panel).max().item()
    ax.imshow(panel.numpy(), cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.set(title=title, xticks=[], yticks=[])
plt.show()

# %%
# LeNet
# -----
# LeNet-5 (LeCun, Bottou, Bengio and Haffner, 1998) does this twice, with filters that are learnt,
# and ends in linear layers. Ours has its sizes, with today's ReLU, max pooling and dropout.
#
# *Padding* adds a border of zeros, and the *stride* is how far the window moves. Along each side::
#
#     output = (input + 2 * padding - kernel) // stride + 1
#
# So the side goes 28, 28, 14, 10, 5, and 16 channels of 5 by 5 are 400 numbers. Compare the
# parameters with the 203,530 of lesson 1, and see how few of them the convolutions need.

model = nn.Sequential(
    nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Dropout(0.2),
    nn.Linear(400, 120), nn.ReLU(),
    nn.Linear(120, 84), nn.ReLU(),
    nn.Linear(84, 10),
)  # fmt: skip
for layer in model:
    if isinstance(layer, nn.Conv2d | nn.Linear):
        nn.init.kaiming_uniform_(layer.weight)

model.to_device(device)
model.summary((1, 1, 28, 28))

# %%
# Training has two refinements. *Weight decay* pulls every weight gently toward zero, one more guard
# against overfitting, and *Nesterov* momentum looks one step ahead along the velocity.
#
# This is too much work for the plain NumPy of ``"cpu"`` to do quickly, so we train on ``"jit"``.
# That device compiles kernels for your own CPU, *just in time*: when each is first used. So its
# first steps are slow, and the rest are much faster.

x, y, x_test, y_test = (part.to_device(device) for part in (x, y, x_test, y_test))

epochs, batch_size = 5, 64
rate = optim.linear_decay(0.05, steps=epochs * math.ceil(len(x) / batch_size))
optimizer = optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=3e-4, nesterov=True)
minnn.fit(
    model, x, y, loss=minnn.cross_entropy, optimizer=optimizer, epochs=epochs, batch_size=batch_size
)
print(f"test accuracy: {minnn.evaluate(model, x_test, y_test).accuracy:.2%}")

# %%
# That is under half the mistakes of lesson 1. Nobody told the first layer what to look for. Here
# are its six filters: do any resemble our edge filter?

minnn.plot.weights(model[0])
plt.show()

# %%
# And this is what each of them, followed by ReLU, makes of a test picture.

minnn.plot.images(model[:2](x_test[:1])[0], titles=[f"filter {n}" for n in range(6)])
plt.show()

# %%
# A convolution is a matrix product
# ---------------------------------
# Each output pixel is a sum of products, just as each element of a matrix product is. Copy every
# window into a column of a *patch matrix*, and make each filter a row. Then one product does the
# whole convolution. The trick is called *im2col*.

windows = np.lib.stride_tricks.sliding_window_view(picture, (3, 3))
patches = Tensor(windows.reshape(26 * 26, 9).T)
product = filters.reshape(2, 9) @ patches
print((2, 9), "@", patches.shape, "->", product.shape)
np.testing.assert_allclose(product.reshape(maps.shape).numpy(), maps.numpy(), atol=1e-5)

# %%
# Five algorithms
# ---------------
# Matrix products are the most heavily tuned code on any machine, but that patch matrix holds each
# pixel nine times. Libraries keep several algorithms, because none is best for every shape.
#
# - ``direct`` is the definition: each weight times the pixels that it meets. The others are tested
#   against it.
# - ``gemm`` is im2col, as above. GEMM is the traditional name of the matrix product.
# - ``implicit_gemm`` takes the same products without building the whole patch matrix.
# - ``fft`` uses the fact that a convolution of pictures is a plain product of their Fourier
#   transforms. The transforms are costly, but cost the same for a filter of any size.
# - ``fft_tiling`` does that on one tile of the picture at a time, to keep the transforms small.
#
# The last two exist only on ``"cpu"``, so this part runs there. All five give the same numbers, up
# to rounding. ``conv2d_workspace`` tells how much scratch memory each one needs.

algorithms = ["direct", "gemm", "implicit_gemm", "fft", "fft_tiling"]
images = minnn.uniform((8, 4, 64, 64))
bank = minnn.normal((8, 4, 5, 5), std=0.1)
reference = minnn.conv2d(images, bank, algorithm="direct")

print(f"{'algorithm':14}{'difference':>12}{'scratch':>12}")
for algorithm in algorithms:
    difference = abs(minnn.conv2d(images, bank, algorithm=algorithm) - reference).max().item()
    scratch = minnn.conv2d_workspace(images, bank, algorithm=algorithm)
    print(f"{algorithm:14}{difference:12.1e}{scratch / 1e6:9.1f} MB")

# %%
# Now we time them as the filter grows. The figure comes from whichever machine ran this lesson, so
# yours will differ: look at the slopes more than at the heights.


def milliseconds(algorithm, side):
    bank = minnn.normal((8, 4, side, side))
    runs = timeit.repeat(
        lambda: minnn.conv2d(images, bank, algorithm=algorithm), number=1, repeat=3
    )
    return 1000 * min(runs)  # other programs can only make a run slower


sides = [3, 5, 9, 15, 21]
figure, ax = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
for algorithm, marker in zip(algorithms, "os^Dv", strict=True):
    times = [milliseconds(algorithm, side) for side in sides]
    ax.semilogy(sides, times, marker=marker, label=algorithm)
ax.set(xlabel="side of the filter", ylabel="milliseconds on the CPU", xticks=sides)
figure.legend(loc="outside right upper")
plt.show()

# %%
# The Fourier transform pays only for filters larger than networks commonly use. So the default,
# ``algorithm="auto"``, takes one of the two matrix products. It never decides from a timing, so
# that a run repeats exactly. ``minnn.explain("conv2d")`` prints the code.
#
# Try this
# --------
# - Shift the test pictures two pixels sideways. Which loses more, LeNet or lesson 1's network?
# - Replace each pooling layer by ``stride=2`` in its convolution. Work the shapes out first.
# - Time the algorithms on pictures of 256 by 256. What happens to the scratch memory of ``fft``?
