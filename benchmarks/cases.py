"""Every public op, layer and optimizer, paired with the same work in PyTorch.

Each generator yields (name, minnn's work on "jit", the peer's work), at a small and a large size.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

import minnn
from minnn import nn, optim

Case = tuple[str, Callable[[], object], Callable[[], object]]

MATRICES = {"small": (23, 37), "large": (1100, 900)}
IMAGES = {"small": (3, 4, 11, 13), "large": (45, 12, 37, 41)}
UNARY = "relu sigmoid tanh exp log abs sign sqrt square"
BINARY = {"add": "add", "subtract": "sub", "hadamard": "mul", "divide": "div", "power": "pow",
          "maximum": "maximum", "minimum": "minimum"}  # fmt: skip
tensor = partial(minnn.Tensor, device="jit")
random = np.random.default_rng(0)


def values(*shape: int) -> np.ndarray:
    return random.uniform(0.05, 0.95, shape).astype(np.float32)


def both_ways(name: str, ours: Callable, theirs: Callable | None, *arrays) -> Iterator[Case]:
    """The forward pass alone and, where there is a gradient, forward and backward together."""
    forwards, backwards = [], []
    for function, make in ((ours, tensor), (theirs or ours, torch.tensor)):
        constants = [make(array) for array in arrays]
        leaves = [make(array, requires_grad=array.dtype.kind == "f") for array in arrays]
        forwards.append(partial(function, *constants))
        if (result := function(*leaves)).requires_grad:
            seed = make(values(*result.shape))
            backwards.append(partial(_round_trip, function, leaves, seed))
    yield name, *forwards
    if len(backwards) == 2:
        yield f"{name} + backward", *backwards


def _round_trip(function: Callable, leaves: list, seed: object) -> None:
    for leaf in leaves:
        leaf.grad = None
    function(*leaves).backward(seed)


def _assigned(x, key):
    copy = x.clone()
    copy[key] = 0.5
    return copy


def ops(size: str) -> Iterator[Case]:
    rows, columns = shape = MATRICES[size]
    a, b, row = values(rows, columns), values(rows, columns), values(columns)
    labels, picks = random.integers(0, columns, rows), random.integers(0, rows, rows)
    many = a.size // 7
    for name in UNARY.split():
        signed = a if name in ("log", "sqrt") else a - 0.5
        yield from both_ways(name, getattr(minnn, name), getattr(torch, name), signed)
    for name, theirs in BINARY.items():
        yield from both_ways(name, getattr(minnn, name), getattr(torch, theirs), a, b)
    for axis in (None, 0, 1):
        for name in ("sum", "mean", "max", "min", "argmax"):
            ours = partial(getattr(minnn, name), axis=axis)
            yield from both_ways(f"{name}(axis={axis})", ours, partial(_reduce, name, axis), a)
    for name in ("softmax", "log_softmax"):
        for axis in (0, 1):
            ours, theirs = (
                partial(getattr(minnn, name), axis=axis),
                partial(getattr(F, name), dim=axis),
            )
            yield from both_ways(f"{name}(axis={axis})", ours, theirs, a)
    for name in ("mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"):
        yield from both_ways(name, getattr(minnn, name), getattr(F, name), a, b)
    for name in ("cross_entropy", "nll_loss"):
        yield from both_ways(name, getattr(minnn, name), getattr(F, name), -a, labels)
    softplus = minnn.elementwise(lambda x: np.log1p(np.exp(x)), lambda x, y: 1 - np.exp(-y))
    others = {
        "cross_entropy(probabilities)": (minnn.cross_entropy, F.cross_entropy, a, b),
        "cross_entropy(7 classes)": (minnn.cross_entropy, F.cross_entropy, values(many, 7),
                                     random.integers(0, 7, many)),
        "index(short rows)": (lambda x, at: x[at], None, values(rows, 7),
                              random.integers(0, rows, many)),
        "broadcast_add": (minnn.broadcast_add, torch.add, a, row),
        "x * 2": (lambda x: x * 2, None, a),
        "x ** 3": (lambda x: x**3, None, a),
        "x < y": (lambda x, y: x < y, None, a, b),
        "where": (minnn.where, torch.where, a > 0.5, a, b),
        "norm(p=1)": (partial(minnn.norm, p=1), partial(torch.norm, p=1), a),
        "norm(p=2)": (minnn.norm, torch.norm, a),
        "matrix @ matrix": (minnn.matmul, torch.matmul, a, b.T.copy()),
        "matrix @ vector": (minnn.matmul, torch.matmul, a, row),
        "stack @ stack": (minnn.matmul, torch.matmul, values(rows, 9, 21), values(rows, 21, 14)),
        "transpose": (minnn.transpose, torch.t, a),
        "reshape": (lambda x: x.reshape(columns, rows), None, a),
        "broadcast_to": (lambda x: minnn.broadcast_to(x, shape), lambda x: x.expand(shape), row),
        "repeat": (lambda x: minnn.repeat(x, 3, 1), lambda x: x.repeat_interleave(3, 1), a),
        "concatenate": (lambda *x: minnn.concatenate(x, 1), lambda *x: torch.cat(x, 1), a, b),
        "slice": (lambda x: x[1::2, 3:], None, a),
        "index": (lambda x, at: x[at], None, a, picks),
        "mask": (lambda x, mask: x[mask], None, a, a > 0.5),
        "assign": (lambda x: _assigned(x, slice(2, 9)), None, a),
        "clone": (lambda x: x.clone(), None, a),
        "astype": (lambda x: x.astype("int32"), lambda x: x.int(), a),
        "elementwise": (softplus, F.softplus, a),
        "one_hot": (partial(minnn.data.one_hot, num_classes=columns),
                    lambda y: F.one_hot(y, columns).float(), labels),
    }  # fmt: skip
    for name, case in others.items():
        yield from both_ways(name, *case)
    for name, theirs in {
        "zeros": "zeros",
        "ones": "ones",
        "uniform": "rand",
        "normal": "randn",
    }.items():
        ours = partial(getattr(minnn, name), a.shape, device="jit")
        yield name, ours, partial(getattr(torch, theirs), a.shape)
    yield "bernoulli", partial(minnn.bernoulli, a.shape), lambda: torch.empty(a.shape).bernoulli_()
    yield "arange", partial(minnn.arange, a.size), partial(torch.arange, a.size)
    yield "Tensor(array)", partial(tensor, a), partial(torch.tensor, a)


def _reduce(name: str, axis: int | None, x):
    result = getattr(torch, name)(x) if axis is None else getattr(torch, name)(x, axis)
    return result[0] if isinstance(result, tuple) else result


def layers(size: str) -> Iterator[Case]:
    """These cover conv2d, the pools and local_response_norm too."""
    flat, images = values(*MATRICES[size]) - 0.5, values(*IMAGES[size]) - 0.5
    features, channels = flat.shape[1], images.shape[1]
    for x, name, *arguments in [
        (flat, "Linear", features, features // 2), (flat, "Dropout", 0.3),
        (flat, "BatchNorm1d", features), (flat, "ReLU"), (flat, "Sigmoid"), (flat, "Tanh"),
        (flat, "Softmax", 1), (flat, "LogSoftmax", 1), (images, "Flatten"),
        (images, "Conv2d", channels, 2 * channels, 3, 1, 1), (images, "Conv2d", channels, 7, 5, 2),
        (images, "Conv2d", channels, 9, 3, 1, 0, 2), (images, "Conv2d", channels, 20, 1),
        (images, "MaxPool2d", 2), (images, "MaxPool2d", 3, 2, 1), (images, "AvgPool2d", 2),
        (images, "AvgPool2d", 3, 1, 1), (images, "BatchNorm2d", channels),
        (images, "LocalResponseNorm", 3),
    ]:  # fmt: skip
        pair = getattr(nn, name)(*arguments).to_device("jit"), getattr(torch.nn, name)(*arguments)
        yield from both_ways(f"{name}({', '.join(map(str, arguments))})", *pair, x)


def optimizers(size: str) -> Iterator[Case]:
    weights = [values(*MATRICES[size]), values(MATRICES[size][1])] * 2
    for name, options in [
        ("SGD", {}), ("SGD", {"momentum": 0.9}), ("Adam", {}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 1e-4}),
    ]:  # fmt: skip
        steps = []
        for make, library, more in (
            (tensor, optim, {}),
            (torch.tensor, torch.optim, {"fused": True}),
        ):
            pairs = [(make(w, requires_grad=True), make(w - 0.5)) for w in weights]
            optimizer = getattr(library, name)([p for p, _ in pairs], 1e-3, **options, **more)
            steps.append(partial(_step, optimizer, pairs))
        yield f"{name}({', '.join(options)}).step", *steps


def _step(optimizer, pairs: list) -> None:
    for parameter, grad in pairs:
        parameter.grad = grad
    optimizer.step()
