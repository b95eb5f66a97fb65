"""
7. Your first kernels
=====================

Write GPU code, get it wrong, and let the simulator tell you why.

After this lesson you can write and launch a kernel, give each thread its share of the work, add up
an array with threads that cooperate, and find and mend a race, within a block or
between blocks. You need no GPU.
"""

import math

import matplotlib.pyplot as plt
import numpy as np
from numba import cuda

import minnn

device = "sim"  # or "cuda": the same kernels run on both

minnn.manual_seed(0)

# %%
# Threads, blocks and the grid
# ----------------------------
# A CPU has a few fast cores. A GPU has thousands of slow ones, and the way to use them is to take a
# loop and give each turn of it to a *thread* of its own. A *kernel* is the body of that loop. All
# threads run the same kernel, and differ only in knowing who they are.
#
# Threads come in *blocks* of equal size, and the blocks form the *grid*. A thread can read
#
# - ``cuda.threadIdx.x``, its number within its block;
# - ``cuda.blockIdx.x``, its block's number within the grid;
# - ``cuda.blockDim.x``, the size of a block.
#
# A kernel returns nothing: it writes into arrays. ``minnn.launch`` makes them, in the shapes given
# by ``out``, passes them as the first arguments, and returns them as tensors.


@cuda.jit
def who_am_i(blocks, threads):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    blocks[i] = cuda.blockIdx.x
    threads[i] = cuda.threadIdx.x


blocks, threads = minnn.launch(
    who_am_i, out=[(12,), (12,)], grid=3, block=4, dtype="int64", device=device
)
print("block: ", blocks)
print("thread:", threads)

# %%
# Here is that launch as a picture. Every block counts its threads from 0, so a thread finds its
# own element by skipping the blocks before it.

figure, ax = plt.subplots(figsize=(8, 2.4), layout="constrained")
for i, (block, thread) in enumerate(zip(blocks.to_host(), threads.to_host(), strict=True)):
    block, thread = block.item(), thread.item()
    place, box = i + 0.6 * (block - 1), {"boxstyle": "square,pad=0.5", "fc": f"C{block}", "lw": 0}
    ax.text(place, 2, thread, ha="center", va="center", color="white", bbox=box)
    ax.text(i, 0, f"{i:2}", ha="center", va="center", bbox=box | {"fc": "0.88"})
    ax.annotate("", (i, 0.35), (place, 1.65), arrowprops={"arrowstyle": "->", "color": f"C{block}"})
    if thread == 0:
        ax.text(place + 1.5, 3, block, ha="center", va="center", color=f"C{block}", size=13)
        ax.plot([place - 0.3, place + 3.3], [2.6, 2.6], color=f"C{block}")
ax.set_yticks([3, 2, 0], ["blockIdx.x", "threadIdx.x", "element i"])
ax.set(xlim=(-1.3, 12.3), ylim=(-0.5, 3.4), xticks=[], frame_on=False)
ax.set_title("i = blockIdx.x * blockDim.x + threadIdx.x, for 3 blocks of 4 threads")
ax.tick_params(length=0)
plt.show()

# %%
# One thread for each element
# ---------------------------
# That formula for ``i`` is so common that it has a name, ``cuda.grid(1)``. Here is ``a * x + y``.
#
# A length is rarely a multiple of the block size. So we round the number of blocks *up*, and the
# spare threads of the last block must do nothing.


@cuda.jit
def scale_and_add(out, a, x, y):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = a * x[i] + y[i]


x, y = minnn.arange(10.0, device=device), minnn.ones(10, device=device)
print(minnn.launch(scale_and_add, 2.0, x, y, out=10, grid=math.ceil(10 / 4), block=4))

# %%
# What if we forget the ``if``? A GPU checks nothing. The two spare threads would write past the end
# of the array, into whatever lies there, and some other result might be wrong much later. The
# simulator checks every access, so the broken kernels of this lesson always run on ``"sim"``.


@cuda.jit
def unguarded(out, x):
    i = cuda.grid(1)
    out[i] = x[i]


try:
    minnn.launch(unguarded, x.to_device("sim"), out=10, grid=3, block=4)
except minnn.DeviceError as error:
    print(error)

# %%
# Rounding the grid down is the opposite mistake.

try:
    minnn.launch(unguarded, x.to_device("sim"), out=10, grid=10 // 4, block=4)
except minnn.DeviceError as error:
    print(error)

# %%
# Two dimensions
# --------------
# Blocks and grids can have two or three axes, which suits pictures. ``cuda.grid(2)`` gives the
# position along x, then along y. Each thread of this kernel blurs one pixel, by averaging the
# 3 by 3 square around it. Threads may *read* the same element freely, as long as each *writes* its
# own.
#
# A plain ``0.0`` is a float64, and would make the whole sum one. Most GPUs are many times slower at
# those, so we take the number type from the array.


@cuda.jit
def blur(out, picture):
    column, row = cuda.grid(2)
    height, width = out.shape
    real = out.dtype.type
    if row < height and column < width:
        total = real(0)
        for r in range(row - 1, row + 2):
            for c in range(column - 1, column + 2):
                if 0 <= r < height and 0 <= c < width:
                    total += picture[r, c]
        out[row, column] = total / real(9)


(digits, _), _ = minnn.data.mnist()
picture = digits[0, 0].to_device(device)
blurred = minnn.launch(blur, picture, out=(28, 28), grid=(4, 4), block=(8, 8))

figure, axes = plt.subplots(1, 2, figsize=(6, 3.2), layout="constrained")
for ax, image, title in zip(axes, [picture, blurred], ["input", "output, by block"], strict=True):
    ax.imshow(image.to_host().numpy(), cmap="gray", extent=(0, 28, 28, 0))
    ax.set(title=title, xticks=range(0, 33, 8), yticks=range(0, 33, 8))
axes[1].grid(color="tab:orange")
plt.show()

# %%
# The blocks at the right and at the bottom hang over the edge: those are the spare threads.
#
# A reduction
# -----------
# A sum is harder, because many inputs go into one output. If every thread ran ``out[0] += x[i]``,
# two could read the same old total, and one addition would be lost.
#
# So the threads add in pairs, like a knockout tournament. In each round, the lower half of those
# still playing add in a value from the upper half::
#
#     start       3   1   4   1   5   9   2   6
#     half = 4    8  10   6   7
#     half = 2   14  17
#     half = 1   31
#
# 256 values take only 8 rounds. They are kept in *shared memory*, a small, fast array that all the
# threads of one block can see. Here is a first attempt, in which each block sums its own stretch.

BLOCK = 256


@cuda.jit
def racy_sums(out, x):
    partial = cuda.shared.array(BLOCK, out.dtype)
    me, i = cuda.threadIdx.x, cuda.grid(1)
    partial[me] = x[i] if i < len(x) else out.dtype.type(0)
    half = BLOCK // 2
    while half > 0:
        if me < half:
            partial[me] += partial[me + half]
        half //= 2
    if me == 0:
        out[cuda.blockIdx.x] = partial[0]


try:
    minnn.launch(racy_sums, minnn.ones(BLOCK, device="sim"), out=1, grid=1, block=BLOCK)
except minnn.DeviceError as error:
    print(error)

# %%
# A race, and its barrier
# -----------------------
# The diagram has rounds, but the code does not: threads run at their own pace. Thread 0 can rush
# to its last round and read ``partial[1]`` before thread 1 has even filled it. When the result
# depends on who gets there first, that is a *race*. On a GPU it may give the right answer a
# thousand times, and then a wrong one.
#
# ``cuda.syncthreads()`` is a *barrier*: no thread of the block passes it until all have arrived. We
# need one wherever a thread is about to read what another has written. That is after loading, and
# after every round.


@cuda.jit
def block_sums(out, x):
    partial = cuda.shared.array(BLOCK, out.dtype)
    me, i = cuda.threadIdx.x, cuda.grid(1)
    partial[me] = x[i] if i < len(x) else out.dtype.type(0)
    cuda.syncthreads()
    half = BLOCK // 2
    while half > 0:
        if me < half:
            partial[me] += partial[me + half]
        cuda.syncthreads()  # outside the `if`: every thread must arrive, working or not
        half //= 2
    if me == 0:
        out[cuda.blockIdx.x] = partial[0]


# %%
# A barrier holds only within a block. To wait for *all* the blocks, end the kernel and launch
# another. So we sum the blocks' sums with the same kernel, until one number is left.


def total(x):
    while len(x) > 1:
        blocks = math.ceil(len(x) / BLOCK)
        print(f"{len(x)} values -> {blocks}")
        x = minnn.launch(block_sums, x, out=blocks, grid=blocks, block=BLOCK)
    return x.item()


values = minnn.uniform(100_000)
ours, exact = total(values.to_device(device)), values.numpy().sum(dtype=np.float64)
print(f"our kernel: {ours:.2f}, NumPy in float64: {exact:.2f}")
np.testing.assert_allclose(ours, exact, rtol=1e-6)

# %%
# Races between blocks
# --------------------
# The arrays that a kernel is given lie in *global memory*, which every thread of every block can
# reach. Threads can race there too. This kernel counts how often each digit occurs.
#
# Without ``out``, ``launch`` passes exactly the arguments that you give, and the kernel may write
# to them. That is how most kernels that you will find elsewhere are written.


@cuda.jit
def racy_histogram(counts, labels):
    i = cuda.grid(1)
    if i < len(labels):
        counts[labels[i]] += 1


labels = minnn.data.mnist()[0][1][:1000]
try:
    counts = minnn.zeros(10, dtype="int64", device="sim")
    minnn.launch(racy_histogram, counts, labels.to_device("sim"), grid=4, block=BLOCK)
except minnn.DeviceError as error:
    print(error)

# %%
# ``+=`` is a read and then a write, and another thread can come between the two. No barrier helps,
# because that thread may be in another block. An *atomic* operation reads, adds and writes as one
# step that nothing can interrupt.


@cuda.jit
def histogram(counts, labels):
    i = cuda.grid(1)
    if i < len(labels):
        cuda.atomic.add(counts, labels[i], 1)


counts = minnn.zeros(10, dtype="int64", device=device)
minnn.launch(histogram, counts, labels.to_device(device), grid=4, block=BLOCK)
print(counts)
np.testing.assert_array_equal(counts.to_host().numpy(), np.bincount(labels.numpy()))

# %%
# Every op that you have used on a device is made of kernels like these. ``minnn.explain("sum")``
# prints the library's own reduction.
#
# Try this
# --------
# - Indent the second barrier, so that it stands inside the ``if``. What does the simulator say?
# - Remove only the first barrier, then only the second. Which threads collide each time?
# - Set ``BLOCK`` to 200. There is no race and no error from the simulator, so why is the sum wrong?
# - Have the first ten threads of ``histogram`` set the counts to 0, with a barrier after that. Why
#   is it right with one block, and a race with four?
