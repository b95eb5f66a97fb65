"""The network of ``--model gpt``, which guesses a text's next character. Lesson 9 explains it."""

import unicodedata

import numpy as np

import minnn
from minnn import Tensor, nn

CONTEXT, WIDTH, HEADS, BLOCKS = 64, 64, 4, 3


class Block(nn.Layer):
    """Each position gathers from those before it by attention, and then goes through an MLP."""

    def __init__(self) -> None:
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        def swap(heads: Tensor) -> Tensor:  # between (N, T, HEADS, ...) and (N, HEADS, T, ...)
            return minnn.transpose(heads, (0, 2, 1, 3))

        normed, layers = self.norm(x), (self.query, self.key, self.value)
        q, k, v = (swap(layer(normed).reshape(*x.shape[:2], HEADS, -1)) for layer in layers)
        gathered = minnn.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(swap(gathered).reshape(x.shape))
        result: Tensor = x + self.mlp(x)
        return result


class GPT(nn.Layer):
    """From tokens (N, T) to scores (N, T, classes) for the token after each. T <= CONTEXT."""

    def __init__(self, classes: int) -> None:
        self.tokens, self.positions = nn.Embedding(classes, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        for table in (self.tokens, self.positions):
            nn.init.normal_(table.weight, std=0.1)  # small, so that training soon outweighs it
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, classes))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions.weight[: tokens.shape[1]]
        scores: Tensor = self.head(self.blocks(x))
        return scores


def next_token_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Every position of every window counts as one example."""
    return minnn.cross_entropy(scores.reshape(targets.size, -1), targets.reshape(-1))


def encode(text: str, vocabulary: str) -> Tensor:
    """Each character's *token*, which is its position in the vocabulary."""
    tokens = {character: token for token, character in enumerate(vocabulary)}
    if unknown := sorted(set(text) - tokens.keys()):
        raise ValueError(f"the model's text never had {''.join(unknown)!r}; leave that out")
    return Tensor(np.fromiter(map(tokens.get, text), np.int64))


def continued(
    model: nn.Layer, vocabulary: str, prompt: str, length: int = 300, temperature: float = 0.8
) -> str:
    """The prompt, and ``length`` characters drawn one by one from a model on the host."""
    if not prompt:
        raise ValueError("the prompt is empty; give the model at least one character to continue")
    text = unicodedata.normalize("NFC", prompt)
    encode(text, vocabulary)  # all of it, though the model sees only its end
    for _ in range(length):
        scores = minnn.predict(model, encode(text[-CONTEXT:], vocabulary)[None])[0, -1]
        chances = minnn.softmax((scores.astype("float64") - scores.max()) / temperature)
        text += vocabulary[minnn.multinomial(chances, 1).item()]
    return text
