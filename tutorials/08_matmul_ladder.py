"""
8. The matmul ladder
====================

Climb from the plainest matrix product to the library's, then see where a training step's time goes.

After this lesson you can say why memory, more than arithmetic, limits a kernel, count and draw
what a kernel asks of memory, train a network with your own matmul, and judge when a GPU will pay.

The simulator counts exactly, and a simple model turns its counts into an estimate of speed. This
lesson shows a measured GPU time only when ``device`` is a real one.
"""

import math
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
# What a warp asks of memory
# --------------------------
# A GPU runs threads in *warps* of 32, neighbours along x, which execute each instruction together.
# Its main, or *global*, memory is fetched in *sectors* of 32 bytes: eight floats. So what a read
# costs is the number of sectors that the warp's 32 threads touch between them.
#
# On ``"sim"``, ``profile`` counts those. We divide by the number of times that a warp does a
# multiply-add, so that the figures hardly depend on the size of the matrices. ``estimate`` assumes
# that each of a GPU's multiprocessors, which run the blocks, serves one sector in each clock tick.

SIZE = 128
rungs = {}


def count(name, product):
    a = minnn.ones(SIZE, SIZE, device="sim")
    with minnn.profile() as report:
        product(a, a)
    kernel, multiply_adds = report.kernels[name], SIZE**3
    sectors, passes = (32 * each / multiply_adds for each in (kernel.sectors, kernel.passes))
    estimate = kernel.estimate(2 * multiply_adds, gpu="RTX A6000")
    print(f"{name}: {sectors:.2f} sectors and {passes:.2f} shared passes for each multiply-add")
    print(estimate)
    rungs[name] = sectors, passes, estimate.gigaflops
    return kernel


minnn.plot.warp(count("naive", naive_matmul))
plt.show()

# %%
# The picture shows one warp's first visit to each place where the kernel uses memory. A column is a
# sector, and a blue cell names the thread that wants it; ``0+`` means thread 0 and others.
#
# Matrices are stored row by row. In ``naive``, x is the row, so a warp reads ``a[row, k]`` from 32
# different rows. That takes 32 sectors, of which seven eighths are wasted. All its threads want the
# same element of ``b``, which makes 33.
#
# Rung 2: coalesced
# -----------------
# Let x be the column instead. Then the whole warp wants one element of ``a``, and 32 neighbours of
# ``b``, which fill 4 sectors. Such reads are called *coalesced*.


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
minnn.plot.warp(count("coalesced", coalesced_matmul))
plt.show()

# %%
# The same reads and the same arithmetic now take 5 sectors, not 33.
#
# Rung 3: shared tiles
# --------------------
# The threads of a block still fetch the same numbers again and again: all those in one row need the
# same row of ``a``. So let a block of 16 by 16 threads walk along k in steps of 16. At each step,
# every thread copies one element of ``a`` and one of ``b`` into shared memory, and then does 16
# multiply-adds from there.

TILE = 16


@cuda.jit
def tiled(out, a, b):
    a_tile = cuda.shared.array((TILE, TILE), out.dtype)
    b_tile = cuda.shared.array((TILE, TILE), out.dtype)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    rows, inner, columns = a.shape[0], a.shape[1], b.shape[1]
    total = zero = out.dtype.type(0)
    for first in range(0, inner, TILE):
        # A spare thread cannot leave, since the others need its loads and wait at the barriers.
        a_tile[y, x] = a[row, first + x] if row < rows and first + x < inner else zero
        b_tile[y, x] = b[first + y, column] if first + y < inner and column < columns else zero
        cuda.syncthreads()  # the tiles are complete
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()  # everyone has finished with them
    if row < rows and column < columns:
        out[row, column] = total


def tiled_matmul(a, b):
    rows, columns = a.shape[0], b.shape[1]
    grid = math.ceil(columns / TILE), math.ceil(rows / TILE)
    return minnn.launch(tiled, a, b, out=(rows, columns), grid=grid, block=(TILE, TILE))


check(tiled_matmul)
minnn.plot.warp(count("tiled", tiled_matmul), containing="_tile")
plt.show()

# %%
# A warp's 8 sectors now feed 16 multiply-adds, which is half a sector for each. The work has moved
# to shared memory, which has a rule of its own. Its words lie in 32 *banks*, in turn, and in one
# *pass* each bank serves one word, to any number of threads. Each multiply-add takes two passes,
# one for each tile, and the model prices a pass like a sector. So 5 has become about 2.7.
#
# When threads want different words of one bank, they take turns: a *bank conflict*. Our tiles have
# none. But in an array that is 32 wide, a whole column lies in one bank. The usual cure is one
# spare element at the end of each row.


@cuda.jit
def down_a_column(out):
    plain, padded = cuda.shared.array((32, 32), out.dtype), cuda.shared.array((32, 33), out.dtype)
    me = cuda.threadIdx.x
    plain[me, 0] = padded[me, 0] = out[me] = me


with minnn.profile() as report:
    minnn.launch(down_a_column, out=8, grid=1, block=8, device="sim")
print(report.kernels["down_a_column"].bank_conflicts, "bank conflicts")
minnn.plot.warp(report.kernels["down_a_column"], containing="[me, 0]")
plt.show()

# %%
# Rung 4: register tiles
# ----------------------
# Shared memory is now the limit, and a thread's own variables, its *registers*, cost nothing to
# read. So let each thread compute a square of 4 by 4 results. It takes 4 values from each tile and
# forms all 16 products: 8 reads of shared memory, where rung 3 needed 32. The block's tile grows to
# 64 by 64 as well, so each sector serves four times as many results.
#
# This rung is the library's own, in ``minnn/backends/cuda/matmul.py``. ``@`` picks a rung by shape:
# shared tiles for a narrow result, and squares of 8 by 8 for a very large one.

count("register_tiles", minnn.matmul)

figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 2.8), sharey=True, layout="constrained")
sectors, passes, gigaflops = zip(*rungs.values(), strict=True)
left.barh(list(rungs), sectors, label="sectors")
bars = left.barh(list(rungs), passes, left=sectors, label="shared passes")
left.bar_label(bars, [f"{each:.1f}" for each in np.add(sectors, passes)], padding=3)
left.set(xlabel="counted for a warp's multiply-add", xlim=(0, 38))
left.legend()
left.invert_yaxis()
right.bar_label(right.barh(list(rungs), gigaflops, color="0.6"), fmt="{:,.0f}", padding=3)
right.set_xlabel("an estimate of GFLOP/s on an RTX A6000")
right.margins(x=0.2)
plt.show()

# %%
# The model leaves out caches, waiting, and a GPU's reads of four words at once. It is good for the
# order of the rungs and for their rough size: :doc:`../gpu` sets it beside published measurements.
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
    with minnn.use_matmul(tiled_matmul):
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
# With a GPU, we can time the ladder too. The times of our own rungs include the copy of its inputs
# that ``launch`` makes on the device, which is small beside a product of this size.

if device == "cuda":
    a, b = minnn.normal((2048, 2048), device=device), minnn.normal((2048, 2048), device=device)
    for product in (naive_matmul, coalesced_matmul, tiled_matmul, minnn.matmul):
        print(f"{product.__name__:17}{milliseconds(product, a, b):8.2f} ms")
else:
    print('Nothing timed: set device = "cuda" on a machine with an NVIDIA GPU.')

# %%
# Try this
# --------
# - Remove each barrier of ``tiled`` in turn. Which two lines race each time?
# - Store ``b_tile`` transposed: write ``b_tile[x, y]`` and read ``b_tile[x, k]``. The result is the
#   same. What happens to the passes, and what does a spare column in the tile change?
# - Set ``TILE`` to 8, and then to 32. Work out the sectors before you count them.
# - Read the library's kernels with ``minnn.explain("matmul")``.
# - Run ``minnn compare`` in a terminal. It trains one model on both devices, and on a GPU reports
#   compiling, copying and computing apart.
