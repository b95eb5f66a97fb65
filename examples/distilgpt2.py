"""Load a real language model, Hugging Face's DistilGPT2, and let it continue a prompt."""

import argparse
import json
import re
from pathlib import Path

from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import minnn
from minnn import Tensor, nn

MODEL, PROMPT = "distilbert/distilgpt2", "The capital of France is"
FILES = ["config.json", "tokenizer.json", "model.safetensors"]


class Block(nn.Layer):
    """Lesson 9's block, under the names that GPT-2's files use."""

    def __init__(self, width: int, heads: int) -> None:
        self.heads, self.ln_1, self.ln_2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        self.mlp = {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}

    def forward(self, x: Tensor) -> Tensor:
        parts = self.attn["c_attn"](self.ln_1(x)).reshape(len(x), 3, self.heads, -1)
        q, k, v = minnn.transpose(parts, (1, 2, 0, 3))  # each is (heads, T, width / heads)
        gathered = minnn.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attn["c_proj"](minnn.swapaxes(gathered, 0, 1).reshape(x.shape))
        return x + self.mlp["c_proj"](minnn.gelu(self.mlp["c_fc"](self.ln_2(x)), "tanh"))


class GPT2(nn.Layer):
    """From one text's tokens, (T,), to the scores of the token that comes next."""

    def __init__(self, config: dict) -> None:
        width = config["n_embd"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(config["n_positions"], width)
        self.h = nn.Sequential(*(Block(width, config["n_head"]) for _ in range(config["n_layer"])))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.h(self.wte(tokens) + self.wpe.weight[: len(tokens)])
        return self.wte.weight @ self.ln_f(x[-1])  # the tokens' embedding is also the last layer


def load(folder: Path) -> GPT2:
    model, state = GPT2(json.loads((folder / "config.json").read_bytes())), {}
    for name, values in load_file(folder / "model.safetensors").items():
        if not re.search(r"\.attn\.(masked_)?bias|lm_head", name):  # the mask, and a copy of wte
            # GPT-2 stores a linear layer's weight as (inputs, outputs), the other way round.
            state[name.removeprefix("transformer.")] = values.T if ".c_" in name else values
    model.load_state_dict(state)
    return model


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt", nargs="?", default=PROMPT)
parser.add_argument("--model", default=MODEL, help="a GPT-2's name on the hub, or its folder")
parser.add_argument("--tokens", type=int, default=8, help="how many to add")
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
options = parser.parse_args()
if not options.prompt:
    parser.error("the prompt is empty")

folder = Path(options.model).expanduser()
if not folder.is_dir():
    folder = Path(snapshot_download(options.model, allow_patterns=FILES))
if missing := [name for name in FILES if not (folder / name).exists()]:
    parser.error(f"{options.model} lacks {', '.join(missing)}")
model = load(folder).to_device(options.device)
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()

tokens = tokenizer.encode(options.prompt).ids  # here a token is a word, or a piece of one
with minnn.no_grad():
    for _ in range(options.tokens):
        scores = model(Tensor(tokens[-len(model.wpe.weight) :], device=options.device))
        tokens.append(scores.argmax().item())  # always the likeliest, so there is one right answer
text = tokenizer.decode(tokens)
print(text)

if (options.model, options.prompt, options.tokens) == (MODEL, PROMPT, 8):
    assert text == f"{PROMPT} the capital of the French Republic. The"  # as in PyTorch
