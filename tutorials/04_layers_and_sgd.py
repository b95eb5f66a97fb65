"""
4. Layers, losses and SGD
=========================

Write the training loop yourself, then watch it shrink to one call.

After this lesson you can write a layer, say what cross-entropy measures, train with nothing but
tensors, and tell exactly what an optimizer and ``fit`` do for you.
"""

import math

import matplotlib.pyplot as plt
import numpy as np

import minnn
from minnn import Tensor, nn, optim

device = "cpu"  # or "cuda"

minnn.manual_seed(0)
(x, y), _ = minnn.data.mnist()
x, y = x.reshape(-1, 784).to_device(device), y.to_device(device)
(x, y), validation = minnn.data.split(x, y, fraction=0.1)

# %%
# A layer
# -------
# A layer is a function that owns parameters. Wrap a tensor in ``nn.Parameter`` and make it an
# attribute, and the layer can list it, move it and save it. ``forward`` is the function. There is
# no ``backward`` to write, because autograd sees every operation inside.
#
# This is ``nn.Linear`` without its checks. Each row of ``weight`` belongs to one output.


class Dense(nn.Layer):
    def __init__(self, inputs, outputs):
        bound = 1 / math.sqrt(inputs)  # the more terms in a sum, the smaller each must be
        self.weight = nn.Parameter(minnn.uniform((outputs, inputs), -bound, bound))
        self.bias = nn.Parameter(minnn.zeros(outputs))

    def forward(self, x):
        return x @ self.weight.T + self.bias


# %%
# Layers nest: a model is a layer with layers among its attributes. We will train ours four times,
# so a function makes it with the same seed each time.


class Network(nn.Layer):
    def __init__(self):
        self.hidden = Dense(784, 64)
        self.output = Dense(64, 10)

    def forward(self, x):
        return self.output(minnn.relu(self.hidden(x)))


def fresh_model():
    minnn.manual_seed(0)
    return Network().to_device(device)


for name, parameter in fresh_model().named_parameters():
    print(f"{name:14}{parameter.shape}")

# %%
# A loss
# ------
# We care about accuracy, but cannot follow its gradient: a tiny nudge changes no answer, so the
# slope is zero. A *loss* is a smooth stand-in.
#
# For classes, the usual one is *cross-entropy*. First *softmax* makes the scores into
# probabilities: ``exp`` makes them positive, and dividing makes them add up to 1. The loss is then
# minus the logarithm of the probability of the right class. It is 0 for a sure, right answer, and
# grows without limit for a sure, wrong one.

scores = Tensor([[2.0, 1.0, -1.0]], requires_grad=True)
label = Tensor([0])

probabilities = minnn.exp(scores) / minnn.exp(scores).sum()
print("probabilities:", probabilities.detach())
print(f"by hand: {-minnn.log(probabilities[0, 0]).item():.4f}")

loss = minnn.cross_entropy(scores, label)
print(f"minnn:   {loss.item():.4f}")

# %%
# ``cross_entropy`` includes the softmax, so a model should end in raw scores. Taking the two steps
# together avoids an overflow in ``exp``, and leaves a very simple gradient: the probabilities,
# minus 1 at the right class.

loss.backward()
print(scores.grad)

# %%
# An untrained model gives each of ten digits about a tenth, so its loss should be near
# ln 10 = 2.30. Check this whenever you build a model: it catches many mistakes for free.

print(f"{minnn.cross_entropy(fresh_model()(x[:1000]), y[:1000]).item():.2f}")

# %%
# The loop, written out
# ---------------------
# The gradient over all the pictures would be exact, and buy a single step. The gradient over a
# random batch of 100 points roughly the same way, for a small part of the work. Stepping against
# that is *stochastic gradient descent*, or SGD.

model, plain_losses = fresh_model(), []

for images, labels in minnn.data.batches(x, y, batch_size=100, shuffle=True):
    loss = minnn.cross_entropy(model(images), labels)  # forward
    loss.backward()  # backward
    with minnn.no_grad():
        for parameter in model.parameters():
            parameter -= 0.05 * parameter.grad  # step
            parameter.grad = None  # forget
    plain_losses.append(loss.item())

print(f"plain SGD: {minnn.evaluate(model, *validation).accuracy:.2%}")

# %%
# Momentum
# --------
# Successive batches agree about some directions and quarrel about others. *Momentum* steps along a
# sum of past gradients, the *velocity*, in which each counts 0.9 times as much as the one after it.
# Agreement builds up and noise cancels: a steady gradient ends up moving its parameter
# 1 + 0.9 + 0.9² + ... = 10 times as far.

model, momentum_losses = fresh_model(), []
velocities = [minnn.zeros_like(parameter) for parameter in model.parameters()]

for images, labels in minnn.data.batches(x, y, batch_size=100, shuffle=True):
    loss = minnn.cross_entropy(model(images), labels)
    loss.backward()
    with minnn.no_grad():
        for parameter, velocity in zip(model.parameters(), velocities, strict=True):
            velocity *= 0.9
            velocity += parameter.grad
            parameter -= 0.05 * velocity
            parameter.grad = None
    momentum_losses.append(loss.item())

print(f"with momentum: {minnn.evaluate(model, *validation).accuracy:.2%}")
by_hand = model

figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
ax.plot(plain_losses, linewidth=0.8, label="plain SGD")
ax.plot(momentum_losses, linewidth=0.8, label="with momentum")
ax.set(xlabel="step", ylabel="loss of the batch", ylim=(0, None))
ax.legend()
plt.show()

# %%
# An optimizer
# ------------
# An optimizer is that inner loop and its velocities, packed up. What remains are the four lines at
# the heart of nearly every training script, in PyTorch too.

model = fresh_model()
optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

for images, labels in minnn.data.batches(x, y, batch_size=100, shuffle=True):
    optimizer.zero_grad()
    loss = minnn.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()

print(f"optim.SGD: {minnn.evaluate(model, *validation).accuracy:.2%}")

# %%
# And ``fit``
# -----------
# ``fit`` is those four lines inside a loop over epochs, with a progress bar and a record of the
# losses. To show that it hides nothing else, we compare its weights with those of our own loop.

model = fresh_model()
optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
minnn.fit(model, x, y, loss=minnn.cross_entropy, optimizer=optimizer, epochs=1, batch_size=100)

print(f"fit: {minnn.evaluate(model, *validation).accuracy:.2%}")
difference = (model.hidden.weight - by_hand.hidden.weight).detach().to_host().numpy()
print("largest difference from our own loop's weights:", np.abs(difference).max())

# %%
# What did it learn? A hidden unit has one weight for each pixel, so its weights make a picture. Ink
# on red excites the unit, and ink on blue calms it.

minnn.plot.weights(model.hidden.weight[:24])
plt.show()

# %%
# Try this
# --------
# - Remove ``optimizer.zero_grad()``, and read the error. Then remove ``parameter.grad = None`` from
#   the plain loop, where nothing protects you.
# - Is momentum more than a larger step? Give plain SGD a rate of 0.5.
# - Swap in ``optim.Adam(model.parameters())``, which scales the step of each weight separately.
