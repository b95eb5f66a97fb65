"""
3. Autograd
===========

See how ``backward()`` finds every gradient, and teach it a new operation.

After this lesson you can work out a gradient by hand, read a computation graph, say why the graph
must be walked in a certain order, derive the gradient of a matrix product, check a gradient
numerically, and write an op of your own.
"""

import matplotlib.pyplot as plt
import numpy as np

import minnn
from minnn import Tensor

device = "cpu"  # or "jit", "sim" or "cuda"

minnn.manual_seed(0)

# %%
# A gradient by hand
# ------------------
# To improve a parameter we need to know how the loss responds when it is nudged. That slope is the
# *partial derivative* of the loss L with respect to the parameter w, written ∂L/∂w. Taken for every
# parameter, these make up the *gradient*.
#
# Take the smallest model there is, ``w * x + b``, with the input ``x = 2`` and the target 10. Break
# its squared error into single operations. Each has an easy slope. With w = 3 and b = 1::
#
#     step                    value    slope
#     product = w * x           6      for w: x = 2
#     guess = product + b       7      for product: 1, and for b: 1
#     error = guess - 10       -3      for guess: 1
#     loss = error ** 2         9      for error: 2 * error = -6
#
# The *chain rule* says that slopes along a path multiply. If x reaches the loss through y, then::
#
#     ∂L/∂x = ∂L/∂y · ∂y/∂x
#
# So an operation needs to know only its own slope, ∂y/∂x. It is handed ∂L/∂y, multiplies, and hands
# ∂L/∂x on. Going up from the last row of the table::
#
#     ∂L/∂error                                      = -6
#     ∂L/∂guess   = ∂L/∂error   · ∂error/∂guess      = -6 · 1 = -6
#     ∂L/∂b       = ∂L/∂guess   · ∂guess/∂b          = -6 · 1 = -6
#     ∂L/∂product = ∂L/∂guess   · ∂guess/∂product    = -6 · 1 = -6
#     ∂L/∂w       = ∂L/∂product · ∂product/∂w        = -6 · 2 = -12
#
# Working from the loss back to the parameters like this is called *backpropagation*.
#
# Autograd does this bookkeeping. Mark the tensors whose gradient you want, compute, and call
# ``backward``.

w = Tensor(3.0, device=device, requires_grad=True)
b = Tensor(1.0, device=device, requires_grad=True)

loss = (w * 2 + b - 10) ** 2
loss.backward()
print("for w:", w.grad.item(), " for b:", b.grad.item())

# %%
# The graph
# ---------
# Every operation left a note of its inputs, and of how to pass a gradient back to them. Together
# the notes form a *graph*. Find the table's values and our two gradients in it. (``hadamard`` is
# the name of ``*``, the product element by element.)

minnn.plot.graph(loss, {"w": w, "b": b})
plt.show()

# %%
# Both gradients are negative, so raising ``w`` and ``b`` lowers the loss. A small step against the
# gradient is all that learning is. The step itself is no part of the model, so ``no_grad`` keeps it
# out of the graph. And ``backward`` *adds* to ``.grad``, so we clear that afterwards.

for step in range(1, 5):
    with minnn.no_grad():
        w -= 0.05 * w.grad
        b -= 0.05 * b.grad
    w.grad = b.grad = None

    loss = (w * 2 + b - 10) ** 2
    loss.backward()
    print(f"step {step}: loss {loss.item():.4f}")

# %%
# Why the order matters
# ---------------------
# When a value is used twice, a nudge reaches the result along two paths, and their gradients add
# up. This is the chain rule in full. If h is used to compute both u and v, then::
#
#     ∂L/∂h = ∂L/∂u · ∂u/∂h + ∂L/∂v · ∂v/∂h
#
# Let ``h = x * x`` and ``y = h * h + h``. Then y = x⁴ + x², whose slope 4x³ + 2x is 114 at x = 3.

x = Tensor(3.0, device=device, requires_grad=True)
h = x * x
y = h * h + h
y.backward()
print(x.grad.item())

minnn.plot.graph(y, {"x": x})
plt.show()

# %%
# The walk is short enough to write ourselves. Here is that graph as a dictionary: for each node,
# its inputs, each with the slope for that input. A node is visited once, and hands on whatever
# gradient it has collected by then.

inputs_of = {
    "y": [("h*h", 1), ("h", 1)],
    "h*h": [("h", 9), ("h", 9)],
    "h": [("x", 3), ("x", 3)],
}


def walk(order):
    gradient = {"y": 1, "h*h": 0, "h": 0, "x": 0}
    for node in order:
        for source, slope in inputs_of[node]:
            gradient[source] += gradient[node] * slope
    return gradient


print("h too early:", walk(["y", "h", "h*h"]))
print("h last:     ", walk(["y", "h*h", "h"]))

# %%
# Both orders work back from ``y``, and in both ``h`` ends up with 19. But in the first it passed
# its gradient on while it held only 1, so ``x`` got 6. Nothing failed: the answer is just wrong.
#
# **A node must wait for all its users.** A list of the nodes in which each comes after all its
# inputs is called a *topological order*. Ours is x, h, h*h, y. Walk such a list backwards, as our
# second walk did, and every node has all its terms by the time that it is reached.
#
# One topological order comes for free: the order in which the program computed the values, since an
# operation can use only what exists already. So minnn numbers the nodes as they are made, and sorts
# them by that number. See ``topological_order`` and ``backward`` in ``minnn/autograd.py``.
#
# Broadcasting is another way to use a value many times, and the same rule applies. Each element of
# this column meets all three of the row, and collects 10 + 20 + 30.

column = Tensor([[1.0], [2.0]], device=device, requires_grad=True)
row = Tensor([10.0, 20.0, 30.0], device=device, requires_grad=True)
(column * row).sum().backward()
print(column.grad)
print(row.grad)

# %%
# The gradient of a matrix product
# --------------------------------
# Most of a network's work is ``Y = A @ B``, with A of shape (M, K) and B of shape (K, N). We are
# handed G, the gradient of Y, which has Y's shape: G[i, j] = ∂L/∂Y[i, j]. One element of Y is::
#
#     Y[i, j] = the sum over k of A[i, k] · B[k, j]
#
# So A[i, k] is used in every element of row i of Y, and its slope in Y[i, j] is B[k, j]. The chain
# rule adds those uses up. In the same way, B[k, j] is used in every element of column j::
#
#     ∂L/∂A[i, k] = the sum over j of G[i, j] · B[k, j]       which is  (G @ B.T)[i, k]
#     ∂L/∂B[k, j] = the sum over i of A[i, k] · G[i, j]       which is  (A.T @ G)[k, j]
#
# Both gradients are matrix products again, so the backward pass costs about twice the forward one.
# The shapes help to remember them: only (M, N) @ (N, K) gives A's shape, and only (K, M) @ (M, N)
# gives B's. To try it, we hand ``backward`` a G of our choice.

A = Tensor([[1.0, 2, 3], [4, 5, 6]], device=device, requires_grad=True)
B = Tensor([[1.0], [0], [-1]], device=device, requires_grad=True)
G = Tensor([[1.0], [10]], device=device)
(A @ B).backward(G)

print("for A:", A.grad, G @ B.detach().T, sep="\n")
print("for B:", B.grad, A.detach().T @ G, sep="\n")

# %%
# Checking a gradient
# -------------------
# Wrong gradients are silent, so we want a second opinion. Nudge the input both ways, and measure
# the slope: ``(f(x + eps) - f(x - eps)) / (2 * eps)``.
#
# How small should ``eps`` be? Too large, and the curve bends within it. Too small, and the two
# values differ by little more than their rounding errors.

nudges = np.logspace(-12, -1, 45)
figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
for dtype, line in [("float32", "--"), ("float64", "-")]:
    eps = Tensor(nudges, dtype, device)
    measured = (minnn.exp(1 + eps) - minnn.exp(1 - eps)) / (2 * eps)
    ax.loglog(nudges, abs(measured.to_host().numpy() - np.e), line, label=dtype)
ax.set(xlabel="eps", ylabel="error", title="Measuring the slope of exp at 1")
ax.legend()
plt.show()

# %%
# In float32 no ``eps`` is really good. That is why ``gradcheck`` works in float64, with an ``eps``
# of 1e-6. It costs two calls of the function for *each element*, where ``backward`` gets them all
# in one walk, so it is for testing and never for training.

a = minnn.normal((2, 3), device=device)
m = minnn.normal((3, 4), device=device)
print(minnn.gradcheck(lambda a, m: minnn.tanh(a @ m), a, m))

# %%
# An op of your own
# -----------------
# Anything composed of minnn's ops already has a gradient. A new op is worth writing when it can do
# the job in one pass, or more accurately.
#
# An op that works element by element takes two lines of NumPy: its formula, and its derivative,
# which is given the input ``x`` and the output ``y``. Here is softsign, a gentler tanh.

softsign = minnn.elementwise(
    lambda x: x / (1 + np.abs(x)),
    lambda x, y: 1 / (1 + np.abs(x)) ** 2,
)
print(minnn.gradcheck(softsign, a))

# %%
# Forget the square, and the check says where it disagrees.

mistaken = minnn.elementwise(lambda x: x / (1 + np.abs(x)), lambda x, y: 1 / (1 + np.abs(x)))
try:
    minnn.gradcheck(mistaken, a)
except AssertionError as error:
    print(error)

# %%
# Any other op is a ``Function``. ``forward`` keeps what ``backward`` will need. ``backward`` gets
# the gradient of the result, and returns that times the slope, once for each input. For the length
# r = sqrt(a² + b²), the slopes are a / r and b / r.


class Hypotenuse(minnn.Function):
    def forward(self, a, b):
        self.a, self.b, self.r = a, b, minnn.sqrt(a * a + b * b)
        return self.r

    def backward(self, grad):
        return grad * self.a / self.r, grad * self.b / self.r


print(minnn.gradcheck(Hypotenuse.apply, a, minnn.normal((2, 3), device=device)))

# %%
# Try this
# --------
# - Leave out ``w.grad = b.grad = None``, and explain the losses that you get.
# - Raise the step from 0.05 to 0.1, 0.2 and 0.21. Lesson 5 comes back to what happens.
# - Drop ``grad *`` from ``Hypotenuse.backward``. Why would a test of ``r.sum().backward()`` alone
#   not notice?
