"""
1. Your first classifier
========================

Train a network to read handwritten digits, then show it one of yours.

After this lesson you can load MNIST, build a network, train it, measure it honestly and look at its
mistakes. Everything is used here as a finished part. The later lessons open each one.
"""

import math
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image, ImageDraw, ImageOps

import minnn
from minnn import nn, optim

device = "cpu"  # or "jit", which is compiled; or "cuda", if you have an NVIDIA GPU

minnn.manual_seed(0)  # the same random choices in every run

# %%
# The data
# --------
# MNIST is 70,000 pictures of digits, each with a *label* that says which digit it is. Yann LeCun,
# Corinna Cortes and Christopher Burges assembled it, and it comes with minnn. A picture is 28 by 28
# numbers, from 0 for black to 1 for white.
#
# The pictures are stacked in a *tensor*, an array with several axes. Its shape reads: pictures,
# colour channels, rows, columns.

(x, y), (x_test, y_test) = minnn.data.mnist()
print("pictures:", x.shape, "labels:", y.shape)

minnn.plot.images(x[:24], titles=y[:24].numpy())
plt.show()

# %%
# A network can learn its examples by heart, so only pictures that it has never seen tell us whether
# it can read. We use three separate sets:
#
# - the **training** set, to learn from;
# - a **validation** set, split off from that, to watch progress and to compare our choices;
# - the **test** set, looked at once, at the end.

x, y, x_test, y_test = (part.to_device(device) for part in (x, y, x_test, y_test))
(x, y), validation = minnn.data.split(x, y, fraction=0.05)
print(len(x), "to train on,", len(validation[0]), "to validate,", len(x_test), "to test")

# %%
# The network
# -----------
# A network is a function with adjustable numbers, its *parameters*. Ours turns a picture into ten
# scores, one for each digit, and the highest score is its answer. It has four layers:
#
# - ``Flatten`` lays the 28 by 28 pixels out in a row of 784.
# - ``Linear(784, 256)`` computes 256 different weighted sums of them. The weights are parameters.
# - ``ReLU`` replaces negative sums by zero. Without that bend, two linear layers could do no more
#   than one.
# - ``Linear(256, 10)`` weighs those 256 numbers into the ten scores.

model = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
model.to_device(device)
model.summary((1, 1, 28, 28))

# %%
# The parameters start out random, so the network is right about one time in ten.

print(f"before training: {minnn.evaluate(model, *validation).accuracy:.1%}")

# %%
# The loss
# --------
# To improve the network we need one number that says how wrong it is: the *loss*. For a classifier
# that is the *cross-entropy*, and it takes two steps. *Softmax* turns the scores into
# probabilities, by taking ``exp`` of each and dividing by their sum. The loss is then minus the
# natural logarithm of the probability that the right class got.
#
# So a sure, right answer costs almost nothing, a shrug costs more, and a sure, wrong answer costs
# most. Here are those three, for three classes of which the first is right.

for scores in ([4.0, 0.0, 0.0], [0.0, 0.0, 0.0], [0.0, 4.0, 0.0]):
    probability = minnn.softmax(scores)[0].item()
    loss = minnn.cross_entropy([scores], [0]).item()
    print(f"scores {scores}: probability {probability:.3f}, loss {loss:.2f}")

# %%
# Training
# --------
# Training repeats one small step. Take a *batch* of pictures, and compute their mean loss. Work out
# the *gradient*, which says for each parameter how fast the loss rises with it. Then let the
# *optimizer* move every parameter a little the other way. One pass through the data is an *epoch*.
#
# Our optimizer is *stochastic gradient descent*, or SGD: "stochastic" because the batches are
# random. One batch's gradient is noisy, so we give it *momentum*. Like a rolling ball, each
# parameter keeps 0.9 of its last velocity. Directions on which the batches agree build up speed,
# and the noise cancels out::
#
#     velocity = 0.9 * velocity + gradient
#     parameter = parameter - lr * velocity
#
# The *learning rate*, ``lr``, sets the size of a move. Ours starts at 0.2, to get somewhere fast,
# and falls to zero, to settle there.

epochs, batch_size = 5, 128
steps = epochs * math.ceil(len(x) / batch_size)
optimizer = optim.SGD(model.parameters(), lr=optim.linear_decay(0.2, steps), momentum=0.9)

history = minnn.fit(
    model,
    x,
    y,
    loss=minnn.cross_entropy,
    optimizer=optimizer,
    epochs=epochs,
    batch_size=batch_size,
    validation=validation,
)

minnn.plot.history(history)
plt.show()

# %%
# How good is it?
# ---------------
# Now is the moment for the test set.

print(f"test accuracy: {minnn.evaluate(model, x_test, y_test).accuracy:.2%}")

# %%
# One number hides what kind of mistakes are left. In a *confusion matrix* each row is a true digit
# and each column an answer, so everything off the diagonal is a mistake.

scores = minnn.predict(model, x_test)
minnn.plot.confusion(scores, y_test)
plt.show()

# %%
# These are the mistakes that it was surest of. Would you have read them all correctly?

minnn.plot.mistakes(x_test, scores, y_test)
plt.show()

# %%
# Your own handwriting
# --------------------
# Write one digit on plain paper and photograph it, or draw one in a paint program. Put the file's
# name below.

my_picture = None  # for example "my_digit.jpg"

# %%
# Until you do, the lesson uses a stand-in. **It is nobody's handwriting**: the code below draws a 7
# from straight lines, dark on light and off centre, as a photo would have it.

with tempfile.TemporaryDirectory() as folder:
    stand_in = Image.new("RGB", (320, 240), "linen")
    ImageDraw.Draw(stand_in).line([(60, 58), (138, 50), (112, 115), (92, 180)], "navy", width=6)
    stand_in.save(Path(folder) / "stand_in.png")

    path = my_picture or Path(folder) / "stand_in.png"
    digit = minnn.data.load_digit(path)
    with Image.open(path) as opened:
        picture = ImageOps.exif_transpose(opened).convert("RGBA")  # upright, to show below

# %%
# The network knows only pictures like its training set: light on black, 20 pixels tall or wide, and
# centred. ``load_digit`` has made ours look like that. ``digit[None]`` makes a batch of one.

scores = minnn.predict(model, digit[None].to_device(device))
probabilities = minnn.softmax(scores)[0].to_host()
print(f"the network reads {probabilities.argmax().item()}, {probabilities.max().item():.1%} sure")

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(8, 2.6), layout="constrained")
left.imshow(picture)
left.set(title="your picture" if my_picture else "a stand-in, drawn by code", xticks=[], yticks=[])
middle.imshow(digit[0].numpy(), cmap="gray")
middle.set(title="what the network sees", xticks=[], yticks=[])
right.bar(range(10), probabilities.numpy())
right.set(title="its answer", xlabel="digit", ylabel="probability", xticks=range(10), ylim=(0, 1))
plt.show()

# %%
# Try this
# --------
# - Write all ten digits. Does it read yours as well as the test set's? A crossed 7 and a 1 with a
#   long upstroke are rare in MNIST, and a network knows only what it was shown.
# - Show it a letter. It has no way to answer "not a digit": how sure does it claim to be?
# - Replace 256 by 16, in both places, and watch the validation accuracy.
