"""The race's GPT, in the spellings that minnn and PyTorch share."""


def transformer(nn, letters: int, context: int, width: int, heads: int, depth: int):
    """Scores of shape (batch, letters, context), from minnn's ``nn`` or PyTorch's."""

    class Attention(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

        def forward(self, x):
            by_head = (*x.shape[:2], heads, width // heads)
            qkv = [each.reshape(by_head).transpose(1, 2) for each in self.qkv(x).split(width, 2)]
            mixed = nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)
            return self.out(mixed.transpose(1, 2).reshape(x.shape))

    class Residual(nn.Module):
        def __init__(self, *layers) -> None:
            super().__init__()
            self.branch = nn.Sequential(nn.LayerNorm(width), *layers)

        def forward(self, x):
            return x + self.branch(x)

    class Transformer(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.token, self.position = nn.Embedding(letters, width), nn.Embedding(context, width)
            layers = []
            for _ in range(depth):
                feed_forward = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
                layers += [Residual(Attention()), Residual(*feed_forward)]
            self.layers = nn.Sequential(*layers, nn.LayerNorm(width), nn.Linear(width, letters))

        def forward(self, tokens):
            return self.layers(self.token(tokens) + self.position.weight).transpose(1, 2)

    return Transformer()
