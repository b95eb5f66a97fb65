"""minnn: a small neural-network library, on NumPy or on its own kernels for CPUs and GPUs."""

import importlib
import sys
from typing import TYPE_CHECKING

from minnn import data, nn, optim, spellings
from minnn import utils as utils
from minnn.autograd import no_grad
from minnn.backends import devices, synchronize
from minnn.errors import DeviceError, ShapeError
from minnn.functional.algebra import (
    argmax,
    broadcast_to,
    concatenate,
    matmul,
    max,
    mean,
    min,
    norm,
    repeat,
    reshape,
    sum,
)
from minnn.functional.arranging import pad, roll, split, stack, swapaxes, tril, triu
from minnn.functional.choosing import gather, multinomial, sort, topk
from minnn.functional.creation import arange, full, ones, zeros
from minnn.functional.custom import Function, elementwise
from minnn.functional.elementwise import (
    abs,
    broadcast_add,
    divide,
    exp,
    hadamard,
    log,
    maximum,
    minimum,
    power,
    relu,
    sigmoid,
    sign,
    sqrt,
    square,
    subtract,
    tanh,
    where,
)
from minnn.functional.kernels import launch, use_matmul
from minnn.functional.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    mse_loss,
    nll_loss,
)
from minnn.functional.network import (
    adaptive_avg_pool2d,
    avg_pool2d,
    conv2d,
    conv2d_workspace,
    conv_transpose2d,
    dropout,
    leaky_relu,
    local_response_norm,
    log_softmax,
    max_pool2d,
    softmax,
)
from minnn.functional.sequences import embedding, gelu, layer_norm, scaled_dot_product_attention
from minnn.functional.statistics import clamp, cumsum, std, var
from minnn.randomness import manual_seed
from minnn.spellings.functions import *  # noqa: F403
from minnn.spellings.functions import add, transpose
from minnn.spellings.making import *  # noqa: F403
from minnn.spellings.making import bernoulli, normal, uniform, zeros_like
from minnn.tensor import Tensor
from minnn.training import Evaluation, History, evaluate, fit, predict

__version__ = "0.1.0"

__all__ = [
    "DeviceError", "Evaluation", "Function", "History", "ShapeError", "Tensor", "abs",
    "adaptive_avg_pool2d", "add", "arange", "argmax", "avg_pool2d", "bernoulli",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "broadcast_add", "broadcast_to",
    "clamp", "concatenate", "conv2d", "conv2d_workspace", "conv_transpose2d", "cross_entropy",
    "cumsum", "data", "detect_nan", "devices", "divide", "dropout", "elementwise", "embedding",
    "evaluate", "exp", "explain", "fit", "full", "gather", "gelu", "gradcheck", "hadamard",
    "launch", "layer_norm", "leaky_relu", "load", "local_response_norm", "log", "log_softmax",
    "manual_seed", "matmul", "max", "max_pool2d", "maximum", "mean", "min", "minimum", "mse_loss",
    "multinomial", "nll_loss", "nn", "no_grad", "norm", "normal", "ones", "optim", "pad", "plot",
    "power", "predict", "profile", "relu", "repeat", "reshape", "roll", "save",
    "scaled_dot_product_attention", "sigmoid", "sign", "softmax", "sort", "split", "sqrt", "square",
    "stack", "std", "subtract", "sum", "swapaxes", "synchronize", "tanh", "topk", "transpose",
    "tril", "triu", "uniform", "use_matmul", "var", "where", "zeros", "zeros_like",
]  # fmt: skip

#: Tools beside the training path, by module. They load at first use, to keep the import quick.
_TOOLS = {
    "load": "checkpoint", "save": "checkpoint", "detect_nan": "debug.nans",
    "explain": "debug.explain", "gradcheck": "debug.gradcheck", "profile": "debug.profile",
}  # fmt: skip

if TYPE_CHECKING:  # with a __getattr__, a type checker would take every misspelt name for real
    from minnn import plot
    from minnn.checkpoint import load, save
    from minnn.debug.explain import explain
    from minnn.debug.gradcheck import gradcheck
    from minnn.debug.nans import detect_nan
    from minnn.debug.profile import profile
else:
    spellings.attach(sys.modules[__name__])

    def __getattr__(name: str) -> object:
        if name in ("checkpoint", "plot"):
            return importlib.import_module(f"minnn.{name}")
        if name in _TOOLS:
            return getattr(importlib.import_module(f"minnn.{_TOOLS[name]}"), name)
        raise AttributeError(f"module 'minnn' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
