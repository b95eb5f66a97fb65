"""
2. Tensors, broadcasting, host and device
=========================================

Compute with whole arrays at once, and know where their numbers are.

After this lesson you can predict the shape of a result, replace loops by broadcasting, and move
work to a device and back. You will use all three to build a classifier that needs no training.
"""

import matplotlib.pyplot as plt

import minnn
from minnn import Tensor

device = "sim"  # a simulated GPU that works everywhere; or "cuda", for a real one

# %%
# Shape and type
# --------------
# A tensor is a grid of numbers of one type. Its *shape* gives the length of each *axis*. Floats are
# float32 unless you ask otherwise, since that is precise enough to learn with and GPUs are built
# for it. Integers are int64.

a = Tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
print(a)
print(a.shape, a.dtype, a.device)

# %%
# Indexing works as in NumPy: one entry for each axis, where a number picks a position and drops the
# axis, and a slice keeps it. ``reshape`` pours the same numbers, row by row, into another shape.
# ``T`` is different: it swaps rows and columns.

print("row 0:   ", a[0])
print("column 1:", a[:, 1])
print(a.reshape(3, 2))
print(a.T)

# %%
# Two products
# ------------
# ``*`` multiplies element by element. ``@`` is the matrix product: each row on the left meets each
# column on the right, so (M, K) @ (K, N) gives (M, N).

print(a * a)
print(a @ a.T)

# %%
# Reductions
# ----------
# ``sum``, ``mean``, ``max``, ``min`` and ``argmax`` boil an axis down to one value. The axis that
# you name is the one that disappears.

print("everything:", a.sum())
print("axis 0:    ", a.sum(axis=0))
print("axis 1:    ", a.sum(axis=1))

# %%
# Broadcasting
# ------------
# Shapes need not be equal to be combined. Write one under the other, aligned at the **right**. Two
# lengths fit if they are equal, or if one is 1 or missing, and that one is stretched to match::
#
#     (2, 3)        (2, 3)        (2, 3)
#        (3,)       (2, 1)           (2,)
#     ------        ------        ------
#     (2, 3)        (2, 3)        3 against 2: no
#
# The first case adds a row to every row.

print(a + Tensor([10.0, 20.0, 30.0]))

# %%
# Suppose each row should add up to 1. Dividing by the row sums is the third case, and fails.
# ``keepdims`` leaves the summed axis in place with length 1, which makes it the second.

try:
    a / a.sum(axis=1)
except minnn.ShapeError as error:
    print(error)

print(a / a.sum(axis=1, keepdims=True))

# %%
# Had ``a`` been square, the first attempt would have run, and divided the *columns*. Think in
# shapes, and test with lengths that all differ.
#
# Indexing with ``None`` adds an axis of length 1. A column against a row stretches both, and gives
# every pair:

n = minnn.arange(1, 5)
print(n[:, None] * n)

# %%
# Tensors are values
# ------------------
# In NumPy a slice is a window on the original, and writing to one changes both. In minnn a write
# changes only the tensor that you name. So whatever you computed earlier stays as it was, which the
# next lesson's gradients rely on. (The one exception is a write to a slice of a model's weight or
# gradient. That is surely meant for the model, so it reaches it.)

w = minnn.zeros(2, 3)
before = w[0]
w[0] += 1
print("w[0] now:", w[0])
print("before:  ", before)

# %%
# A classifier without a loop
# ---------------------------
# Here is a simple way to read digits: average all the training pictures of each digit, then answer
# with the average that is nearest.
#
# Comparing a row of labels with a column of the ten digits gives a (10, 60000) table, true where a
# picture shows that digit. A matrix product with it adds up each digit's pictures.

(x, y), (x_test, y_test) = minnn.data.mnist()
pixels = x.reshape(-1, 784)  # -1 stands for "whatever is left"

shows = y == minnn.arange(10)[:, None]
averages = (shows @ pixels) / shows.sum(axis=1, keepdims=True)
print(shows.shape, "@", pixels.shape, "->", averages.shape)

minnn.plot.images(averages.reshape(10, 28, 28), titles=range(10))
plt.show()

# %%
# Next we need the distance from every picture to every average. That is "every pair" again:
# (N, 1, 784) minus (10, 784) gives (N, 10, 784). Squaring, and summing over the pixels, leaves
# (N, 10).


def nearest(pictures, averages):
    distances = ((pictures[:, None] - averages) ** 2).sum(axis=2)
    return (-distances).argmax(axis=1)


pictures, labels = x_test[:1000].reshape(-1, 784), y_test[:1000]
answers = nearest(pictures, averages)
print(f"accuracy: {(answers == labels).mean().item():.1%}")

# %%
# Host and device
# ---------------
# A GPU has memory of its own. The CPU and its memory are the *host*, the GPU is the *device*, and
# an operation runs where its tensors are. ``to_device`` returns a copy on the device, so keep the
# result.
#
# ``"sim"`` runs minnn's GPU code on your CPU, with the same rules as a GPU and none of its speed.

pictures_there = pictures.to_device(device)
print(pictures.device, "and", pictures_there.device)

# %%
# Copies between the two are slow next to the arithmetic, so minnn never moves a tensor for you.

try:
    nearest(pictures_there, averages)
except minnn.DeviceError as error:
    print(error)

# %%
# With both tensors there, the same function runs unchanged. The pattern is always this one: copy
# in, do all the work, and copy back only the small result. ``profile`` lists the copies.

with minnn.profile() as report:
    answers_there = nearest(pictures.to_device(device), averages.to_device(device))
    answers_back = answers_there.to_host()

print(report)
print("answers that differ from the host's:", (answers_back != answers).sum().item())

# %%
# Try this
# --------
# - Work out the shape of ``minnn.ones(5, 1, 3) + minnn.ones(4, 1)``, then check.
# - How many bytes does the (N, 10, 784) tensor take for all 10,000 test pictures? Expand the square
#   in ``nearest`` to get the same answers from one matrix product.
# - Put ``print(answers_there)`` inside the ``with`` block, and count the copies again.
