"""
8. The matmul ladder
====================

Climb from the plainest matrix product to the library's, then see where a training step's time goes.

After this lesson you can say why memory, more than arithmetic, limits a kernel, count a kernel's
memory traffic, train a network with your own matmul, and judge when a GPU will pay.

The simulator counts launches, reads and writes exactly. It says nothing about speed, so this lesson
shows a GPU's time only when ``device`` is a real one.
"""

import math
import operator
import timeit

import matplotlib.pyplot as plt
import numpy as np
from numba import cuda

import minnn
from minnn import nn, optim

device = "sim"  # or "cuda"

minnn.manual_seed(0)

# %%
# Rung 1: naive
# -------------
# Most of a network's arithmetic is matrix products. For (M, K) @ (K, N), each of the M * N results
# is a sum of K products. They do not depend on each other, so each gets a thread.


@cuda.jit
def naive(out, a, b):
    row, column = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        total = out.dtype.type(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        out[row, column] = total


def naive_matmul(a, b):
    rows, columns = a.shape[0], b.shape[1]
    grid = math.ceil(rows / 32), math.ceil(columns / 8)
    return minnn.launch(naive, a, b, out=(rows, columns), grid=grid, block=(32, 8))


# %%
# Check each rung before you measure it, on lengths that differ and are no multiple of the block.


def check(product):
    a, b = minnn.normal((37, 19)), minnn.normal((19, 45))
    result = product(a.to_device(device), b.to_device(device)).to_host()
    np.testing.assert_allclose(result.numpy(), a.numpy() @ b.numpy(), atol=1e-4)
    print(product.__name__, "agrees with NumPy")


check(naive_matmul)

# %%
# Rung 2: coalesced
# -----------------
# A GPU runs threads in *warps* of 32, neighbours along x, which execute each instruction together.
# And its main, or *global*, memory is fetched in *sectors* of 32 bytes: eight floats. When a warp
# asks for neighbouring elements, a few sectors serve all its threads. The reads are *coalesced*.
#
# Matrices are stored row by row. In ``naive``, x is the row, so a warp reads ``a[row, k]`` from 32
# different rows and wastes seven eighths of every sector. Let x be the column instead. Then the
# whole warp wants the same element of ``a``, and 32 neighbours of ``b``.


@cuda.jit
def coalesced(out, a, b):
    column, row = cuda.grid(2)  # the only change
    if row < out.shape[0] and column < out.shape[1]:
        total = out.dtype.type(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        out[row, column] = total


def coalesced_matmul(a, b):
    rows, columns = a.shape[0], b.shape[1]
    grid = math.ceil(columns / 32), math.ceil(rows / 8)
    return minnn.launch(coalesced, a, b, out=(rows, columns), grid=grid, block=(32, 8))


check(coalesced_matmul)

# %%
# We can work out the sectors that one warp touches in one turn of the loop, from the addresses.


def sectors(row, column, width=1024):
    return len(np.unique((row * width + column) // 8))


warp, k = np.arange(32), 0
print("naive:    ", sectors(warp, k), "of a +", sectors(k, 0), "of b")
print("coalesced:", sectors(0, k), "of a +", sectors(k, warp), "of b")

# %%
# Counting the traffic
# --------------------
# Both kernels still read two numbers for every multiply-add, and a GPU can multiply far faster than
# it can fetch. On ``"sim"``, ``profile`` counts the elements that each kernel reads from global
# memory and writes to it.

traffic = {}


def count(name, product, rows, inner, columns):
    a, b = minnn.ones(rows, inner, device="sim"), minnn.ones(inner, columns, device="sim")
    with minnn.profile() as report:
        product(a, b)
    kernel = report.kernels[name]
    traffic[name] = kernel.reads / (rows * inner * columns)
    print(f"{name}: {kernel.reads:,} reads, {kernel.writes:,} writes")
    print(f"{traffic[name]:.3f} reads for each multiply-add")


count("naive", naive_matmul, 128, 256, 128)
count("coalesced", coalesced_matmul, 128, 256, 128)

# %%
# Rung 3: shared tiles
# --------------------
# The threads of a block keep fetching the same numbers: all those in one row need the same row of
# ``a``. So let a block of 16 by 16 threads walk along k in steps of 16. In outline::
#
#     for each step along k:
#         each thread copies one element of a, and one of b, into shared tiles
#         cuda.syncthreads()      # the tiles are complete
#         each thread does 16 multiply-adds from the tiles
#         cuda.syncthreads()      # everyone has finished with them
#
# Two reads now feed 16 multiply-adds, so we expect 2 / 16 = 0.125.
#
# From here up, the rungs are the library's own, in ``minnn/backends/cuda/matmul.py``. ``@`` picks
# one by shape, and takes this one when the result is narrow. It also reads a bias for each result,
# so that a linear layer needs no second kernel, and that adds a little to the count.

count("shared_tiles", operator.matmul, 128, 256, 32)

# %%
# Rung 4: register tiles
# ----------------------
# Shared memory is fast, but a thread's own variables, its *registers*, are faster still. Let each
# thread compute a square of 4 by 4 results. It takes 4 values from each tile and forms all 16
# products: half a shared read for each, where rung 3 needed two. The block's tile grows to 64 by
# 64 as well, so we expect 2 / 64 = 0.031 global reads. Very large products use 8 by 8 squares.

count("register_tiles", operator.matmul, 128, 256, 128)

figure, ax = plt.subplots(figsize=(6.5, 2.6), layout="constrained")
ax.bar_label(ax.barh(list(traffic), list(traffic.values())), fmt="%.3f", padding=3)
ax.set(xlabel="global reads for each multiply-add, counted in the simulator", xlim=(0, 2.25))
ax.invert_yaxis()
plt.show()

# %%
# These are counts, not times. They miss what rung 2 gained, and a GPU's caches absorb some of the
# repeated reads.
#
# Rung 5: splitting the long axis
# -------------------------------
# Training is full of skinny products. (16, 4096) @ (4096, 16) has one tile of results, so one block
# would do it all while the rest of the GPU stood idle. The library cuts k into parts, gives each
# its own block, and adds the partial results in a second launch. Look for both below.

a, b = minnn.ones(16, 4096, device=device), minnn.ones(4096, 16, device=device)
with minnn.profile() as report:
    a @ b
print(report)

# %%
# Your kernel, in real training
# -----------------------------
# Inside ``use_matmul``, your function computes every matrix product, forward and backward. One seed
# gives the same weights and batches on every device, so the losses should match the CPU's.

(x, y), _ = minnn.data.mnist()


def prepare(device, width=16, rows=512):
    minnn.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, width), nn.ReLU(), nn.Linear(width, 10))
    optimizer = optim.SGD(model.to_device(device).parameters(), lr=0.5)
    images, labels = x[:rows].to_device(device), y[:rows].to_device(device)

    def step():
        optimizer.zero_grad()
        loss = minnn.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


cpu_step, device_step = prepare("cpu"), prepare(device)
for _ in range(5):
    with minnn.use_matmul(coalesced_matmul):
        ours = device_step().item()
    numpys = cpu_step().item()
    print(f"our kernel {ours:.5f}   NumPy {numpys:.5f}")
    np.testing.assert_allclose(ours, numpys, rtol=1e-4)

# %%
# Where the time goes
# -------------------
# On the CPU, a step's time is its arithmetic plus some Python for each op.

with minnn.profile() as report:
    cpu_step()
print(report)

# %%
# A GPU shrinks the arithmetic, and adds three costs of its own:
#
# - **Compiling.** Each kernel is compiled when it is first used. That happens once, so run a step
#   before you measure.
# - **Launching.** Each launch costs the CPU some microseconds, however little the kernel does.
# - **Copying.** Data crosses to the device slowly, and reading a result makes the CPU wait until
#   the GPU has caught up. Find the innocent ``item()`` among the copies below.

device_step()
with minnn.profile() as report:
    device_step().item()
print(report)

# %%
# CPU against GPU
# ---------------
# A wider network needs far more arithmetic, and about as many launches. So a GPU's time stays
# nearly flat until its cores are busy, while the CPU's grows from the start. A small network may
# well be faster on the CPU, and the question is where the two lines cross.
#
# A launch returns before its kernel has run. To time a GPU, ``synchronize`` before reading the
# clock, or you will measure only how fast Python can ask.


def milliseconds(work, *arguments):
    def run():
        work(*arguments)
        minnn.synchronize()

    run()
    return 1000 * min(timeit.repeat(run, number=1, repeat=5))


widths = [16, 64, 256, 1024, 4096]
figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
for where in ["cpu", "cuda"] if device == "cuda" else ["cpu"]:
    times = [milliseconds(prepare(where, width, rows=128)) for width in widths]
    ax.loglog(widths, times, marker="o", label=where)
ax.set(xlabel="hidden units", ylabel="milliseconds for a step of 128 pictures")
ax.set_title("CPU against GPU" if device == "cuda" else "The CPU alone: no GPU was timed")
ax.legend()
plt.show()

# %%
# With a GPU, we can time the ladder too. The times of our two rungs include the copy of its inputs
# that ``launch`` makes on the device, which is small beside a product of this size.

if device == "cuda":
    a, b = minnn.normal((2048, 2048), device=device), minnn.normal((2048, 2048), device=device)
    for product in (naive_matmul, coalesced_matmul, minnn.matmul):
        print(f"{product.__name__:17}{milliseconds(product, a, b):8.2f} ms")
else:
    print('Nothing timed: set device = "cuda" on a machine with an NVIDIA GPU.')

# %%
# Try this
# --------
# - Write rung 3 from its outline. ``check`` it, ``count`` it, and train with it. Then remove each
#   barrier in turn.
# - Read the library's kernels with ``minnn.explain("matmul")``.
# - Run ``minnn compare`` in a terminal. It trains one model on both devices, and on a GPU reports
#   compiling, copying and computing apart.
