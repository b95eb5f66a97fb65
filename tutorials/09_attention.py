"""
9. Attention and a GPT
======================

Build a transformer from ``@`` and softmax, and let it write a play.

After this lesson you can turn a text into training examples, compute attention by hand, say what
each part of a transformer is for, read an attention map, and sample from a language model.
"""

import math

import matplotlib.pyplot as plt
import numpy as np

import minnn
from minnn import Tensor, nn, optim

device = "jit"  # or "cpu", which is slower; or "cuda"

minnn.manual_seed(0)

# %%
# Text as examples
# ----------------
# A *language model* is a classifier that guesses what comes next in a text. Ours reads eight of
# Shakespeare's plays, in Project Gutenberg's transcriptions. Each kind of character is a class, and
# its number is called a *token*.

text = minnn.data.shakespeare()
vocabulary = sorted(set(text))
token_of = {character: token for token, character in enumerate(vocabulary)}


def encode(text):
    return [token_of[character] for character in text]


print(f"{len(text):,} characters of {len(vocabulary)} kinds; 'To be' is {encode('To be')}")

# %%
# The text is its own set of labels. Cut it into windows, and the targets are the same windows one
# character further on. A window of 32 holds 32 examples: after its first character comes the
# second, after the first two comes the third, and so on. We hold out the last tenth of the text.

context = 32


def windows(text):
    rows = np.lib.stride_tricks.sliding_window_view(encode(text), context + 1)[::context]
    return Tensor(rows[:, :-1]), Tensor(rows[:, 1:])


cut = len(text) * 9 // 10
(x, y), (x_val, y_val) = windows(text[:cut]), windows(text[cut:])
for name, tokens in (("input: ", x[5000]), ("target:", y[5000])):
    print(name, repr("".join(vocabulary[token] for token in tokens.numpy())))

# %%
# First we want a loss to beat. A *bigram* model looks only at the last character, and needs no
# training: count what followed each character, and divide by the total.

counts = np.ones((len(vocabulary), len(vocabulary)))  # from 1, so that nothing is impossible
np.add.at(counts, (x.numpy(), y.numpy()), 1)
chances = counts / counts.sum(axis=1, keepdims=True)
bigram_loss = -np.log(chances[x_val.numpy(), y_val.numpy()]).mean()
print(f"guessing evenly: {math.log(len(vocabulary)):.2f}, bigram: {bigram_loss:.2f}")

# %%
# Attention
# ---------
# To do better, a position has to gather what it needs from the positions before it, and which of
# them matter depends on what they say. *Attention* is a table look-up made smooth, so that it can
# be trained. Each position has three vectors:
#
# - a *query*, which says what it is looking for;
# - a *key*, which says what it has to offer;
# - a *value*, which is what it hands over.
#
# The *score* of a query for a key is their dot product, so ``q @ k.T`` holds them all. Softmax
# turns each row of scores into weights that add up to 1, and ``weights @ v`` is then a weighted
# mean of the values. Here the last query points the same way as the second key, so it gets nearly
# all of the second value, 20. The other queries are zero, and get the plain mean.

q = Tensor([[0.0, 0], [0, 0], [0, 5]])
k = Tensor([[1.0, 0], [0, 1], [-1, 0]])
v = Tensor([[10.0], [20], [90]])

weights = minnn.softmax(q @ k.T)
print(weights)
print(weights @ v)

# %%
# Two things are missing. A dot product of d random terms is about sqrt(d) in size. Large scores
# make softmax put all its weight on one key, where its gradient is nearly zero, so we divide by
# sqrt(d). And a position must not see the later ones, since the next of them is its answer. The
# *causal mask* sets those scores to minus infinity, which softmax turns into a weight of 0.


def attention(q, k, v):
    """For (..., T, d) tensors: each query's weighted mean of the values, and the weights."""
    length, d = q.shape[-2:]
    scores = q @ minnn.swapaxes(k, -1, -2) / math.sqrt(d)
    position = minnn.arange(length, device=q.device)
    visible = position <= position[:, None]  # a row for each query, and a column for each key
    weights = minnn.softmax(minnn.where(visible, scores, -math.inf))
    return weights @ v, weights


gathered, weights = attention(q, k, v)
print(weights)

# %%
# That is the whole of it. The library's function computes the same.

built_in = minnn.scaled_dot_product_attention(q, k, v, is_causal=True)
np.testing.assert_allclose(gathered.numpy(), built_in.numpy(), rtol=1e-5)

# %%
# A transformer
# -------------
# In a network each position is a vector of ``width`` numbers, and three linear layers learn to make
# its query, key and value from that. This is *self-attention*. One weighted mean can follow only
# one thing, so we cut the vectors into four *heads*, which attend on their own. A last linear layer
# mixes what they have found.

width, heads = 64, 4


class SelfAttention(nn.Layer):
    def __init__(self):
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.mix = nn.Linear(width, width)

    def forward(self, x):
        def by_head(whole):  # from (N, T, width) to (N, heads, T, width / heads)
            return minnn.swapaxes(whole.reshape(len(x), -1, heads, width // heads), 1, 2)

        q, k, v = by_head(self.query(x)), by_head(self.key(x)), by_head(self.value(x))
        gathered, weights = attention(q, k, v)
        self.weights = weights.detach()  # only for the pictures below
        return self.mix(minnn.swapaxes(gathered, 1, 2).reshape(x.shape))


# %%
# Attention moves information between positions, and a small MLP then works on each position alone.
# Together they are a *block*. Each half *adds* its result to ``x``. These *residual connections*
# give the gradient a straight way back through any number of blocks. *Layer norm* brings each
# position's vector to mean 0 and variance 1 first, and GELU is a smooth ReLU.


class Block(nn.Layer):
    def __init__(self):
        self.norm, self.attention = nn.LayerNorm(width), SelfAttention()
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


# %%
# An *embedding* is a table with a learnt vector for each token. A weighted mean knows nothing of
# order, so a second table adds a vector for each position. After the blocks, a linear layer gives
# every position a score for each character that could come next. This is a *GPT*, a generative
# pre-trained transformer. The famous ones have the same parts, but far more and wider blocks.


class GPT(nn.Layer):
    def __init__(self):
        self.tokens = nn.Embedding(len(vocabulary), width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(vocabulary)))

    def forward(self, tokens):
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        return minnn.swapaxes(self.head(self.blocks(x)), 1, 2)  # a loss wants (N, classes, T)


model = GPT().to_device(device)
print(f"{sum(parameter.size for parameter in model.parameters()):,} parameters")

# %%
# Training
# --------
# The loss is cross-entropy, over every position of every window. Transformers train far better with
# Adam, which scales each weight's step by the usual size of its gradient, than with SGD. AdamW is
# Adam with weight decay. ``replay=True`` tells ``fit`` that our layers do the same at every step,
# so that it can record one step and repeat it without Python.

x, y, x_val, y_val = (part.to_device(device) for part in (x, y, x_val, y_val))

epochs, batch_size = 2, 32
rate = optim.linear_decay(0.01, steps=epochs * math.ceil(len(x) / batch_size))
history = minnn.fit(
    model,
    x,
    y,
    loss=minnn.cross_entropy,
    optimizer=optim.AdamW(model.parameters(), rate),
    epochs=epochs,
    batch_size=batch_size,
    validation=(x_val, y_val),
    replay=True,
)
print(f"bigram: {bigram_loss:.2f}, GPT: {history.val_loss[-1]:.2f}")

# %%
# Attention maps
# --------------
# What has it learnt to look at? Each map below is one head's weights for one line. A row is a
# position that asks, and its dark cells are the positions that it listens to. The empty upper half
# is the causal mask. Look for a head that always takes the character before, which makes a line
# just under the diagonal, and for one that looks back to the last space, where the word began.

line = "What is the matter?"
model.to_host()  # from here on we run one short text at a time, and need no speed
minnn.predict(model, Tensor([encode(line)]))

figure, axes = plt.subplots(2, heads, figsize=(11, 6), layout="constrained")
for (block, head), ax in np.ndenumerate(axes):
    ax.imshow(model.blocks[block].attention.weights[0, head].numpy(), cmap="Blues", vmin=0, vmax=1)
    ax.set_xticks(range(len(line)), line, fontsize=8, va="baseline", y=-0.04)
    ax.set_yticks(range(len(line)), line, fontsize=8)
    ax.tick_params(length=0)
    ax.set_title(f"block {block}, head {head}")
figure.supxlabel("key: the position that is looked at")
figure.supylabel("query: the position that looks")
plt.show()

# %%
# Sampling
# --------
# To write, the model guesses the next character, we draw one at random from its probabilities and
# append it, and it guesses again. Dividing the scores by a *temperature* first sets how daring it
# is. Near 0 it takes its favourite every time, and soon repeats itself. Above 1 it turns to noise.


def write(text, length, temperature):
    for _ in range(length):
        scores = minnn.predict(model, Tensor([encode(text[-context:])]))[0, :, -1]
        token = minnn.multinomial(minnn.softmax(scores / temperature), 1).item()
        text += vocabulary[token]
    return text


for temperature in (0.1, 0.8, 1.5):
    print(f"--- temperature {temperature}", write("MACBETH.\n", 200, temperature), sep="\n")

# %%
# It has learnt much spelling and the layout of a play, but no sense. That takes more blocks, more
# text and more time. ``minnn train --model gpt`` trains a larger one, also on a text
# of your own, and ``examples/distilgpt2.py`` loads a real one of 82 million parameters.
#
# Try this
# --------
# - Leave out the causal mask. The loss falls far lower, even on the held-out text. Why, and why is
#   the writing now worse?
# - Leave out the positions' embedding. What happens to the loss, and to the lines in the maps?
# - Use one head in place of four. The number of parameters stays the same: does the loss?
