"""One table of every op: how to call it, how PyTorch spells it, and what inputs it takes.

It drives the comparison with PyTorch, gradcheck, the agreement between devices, and the recording
of kernels for the CUDA compiler. A new op needs one line here.
"""

import operator
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import minnn
from minnn import Tensor, nn

ORDERS = ("row-major", "permuted", "reversed", "strided")


class Draw:
    """Makes inputs from ``integer(low, high)``, which is Hypothesis's or a seeded generator's."""

    def __init__(self, integer, longest=5, most_axes=3):
        self.integer, self.longest, self.most_axes = integer, longest, most_axes
        self.rng = np.random.default_rng(integer(0, 2**16))

    @classmethod
    def seeded(cls, seed, **limits):
        return cls(random.Random(seed).randint, **limits)

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def length(self, least=1):
        return self.integer(least, max(least, self.longest))

    def shape(self, least_axes=0):
        return tuple(self.length() for _ in range(self.integer(least_axes, self.most_axes)))

    def part_of(self, shape):
        """A shape that broadcasts to ``shape``."""
        return tuple(self.choice(n, 1) for n in shape[self.integer(0, len(shape)) :])

    def axis(self, ndim):
        return self.integer(0, ndim - 1) - self.choice(0, ndim)

    def permutation(self, count):
        left = list(range(count))
        return tuple(left.pop(self.integer(0, len(left) - 1)) for _ in range(count))

    def floats(self, shape, low=-2.0, high=2.0):
        """Float64 values that float32 holds exactly."""
        return np.array(self.rng.uniform(low, high, shape), np.float32).astype(np.float64)

    def labels(self, shape, classes):
        return np.array(self.rng.integers(0, classes, shape))

    def mask(self, shape):
        return np.array(self.rng.random(shape) < 0.5)

    def tensor(self, values, device, orders=ORDERS):
        """A tensor of these values and their type, lying in memory in one of the ``orders``."""
        order, ndim = self.choice(*orders), values.ndim
        if order == "permuted":
            axes = self.permutation(ndim)
            stored = Tensor(values.transpose(axes).copy(), values.dtype, device)
            return minnn.transpose(stored, np.argsort(axes).tolist()).detach()
        if order == "reversed" and ndim:
            return Tensor(values[::-1].copy(), values.dtype, device)[::-1].detach()
        if order == "strided" and ndim:
            return Tensor(values.repeat(2, -1), values.dtype, device)[..., 1::2].detach()
        return Tensor(values.copy(), values.dtype, device)


class Op(NamedTuple):
    """A row of the table. The name is the public one, then a slash and the case if it has several.

    ``inputs(draw)`` gives a list of arrays, which become tensors, and then a dict of options.
    Both ``run(*tensors, **options)`` and ``oracle(torch, *tensors, **options)`` take those.
    """

    name: str
    run: Callable
    oracle: Callable
    inputs: Callable

    def __repr__(self):
        return self.name


def row(name, oracle, inputs, run=None):
    """By default the op is ``minnn.<name>``. An oracle that is a string is a name in PyTorch."""

    def by_name(torch, *tensors, **options):
        return operator.attrgetter(oracle)(torch)(*tensors, **options)

    run = run or getattr(minnn, name.partition("/")[0])
    return Op(name, run, by_name if isinstance(oracle, str) else oracle, inputs)


def same(name, run, inputs):
    """An expression that minnn and PyTorch spell alike."""
    return Op(name, run, lambda torch, *tensors, **options: run(*tensors, **options), inputs)


# What the ops take


def one(low=-2.0, high=2.0):
    return lambda draw: ([draw.floats(draw.shape(), low, high)], {})


def two(first=(-2, 2), second=(-2, 2)):
    def inputs(draw):
        shapes = [draw.shape()] * 2
        shapes[draw.integer(0, 1)] = draw.part_of(shapes[0])
        return [draw.floats(shapes[0], *first), draw.floats(shapes[1], *second)], {}

    return inputs


def fixed(*shapes, **options):
    return lambda draw: ([draw.floats(shape) for shape in shapes], options)


def smoothed(inputs):
    return lambda draw: (inputs(draw)[0], {"label_smoothing": draw.choice(0.1, 0.65, 1.0)})


def with_ties(draw):
    arrays, options = two()(draw)
    return [np.array(array.round()) for array in arrays], options


def matrix_and_vector(draw):
    rows, columns = draw.length(), draw.length()
    return [draw.floats((rows, columns)), draw.floats(columns)], {}


def condition_and_two(draw):
    (a, b), options = two()(draw)
    return [draw.mask(draw.part_of(np.broadcast_shapes(a.shape, b.shape))), a, b], options


def two_masks(draw):
    return [np.array(array > 0) for array in two()(draw)[0]], {}


def factors(draw):
    rows, inner, columns = draw.length(), draw.length(), draw.length()
    stack = tuple(draw.integer(1, 3) for _ in range(draw.integer(0, 2)))
    left = draw.choice((*draw.part_of(stack), rows, inner), (rows, inner), (inner,))
    right = draw.choice((*draw.part_of(stack), inner, columns), (inner, columns), (inner,))
    return [draw.floats(left), draw.floats(right)], {}


def over_axes(draw):
    shape = draw.shape(least_axes=1)
    several = draw.permutation(len(shape))[: draw.integer(1, len(shape))]
    axis = draw.choice(None, draw.axis(len(shape)), several)
    return [draw.floats(shape)], {"axis": axis, "keepdims": draw.choice(False, True)}


def along_axis(draw):
    shape = draw.shape(least_axes=1)
    return [draw.floats(shape, -5, 5)], {"axis": draw.axis(len(shape))}


def with_beta(draw):
    arrays, options = along_axis(draw)
    return arrays, options | {"beta": draw.choice(1.0, 0.3, 2.0, -1.5, 0.0)}


def permuting(draw):
    shape = draw.shape()
    return [draw.floats(shape)], {"axes": draw.choice(draw.permutation(len(shape)), None)}


def reshaping(draw):
    shape = draw.shape()
    shuffled = tuple(shape[axis] for axis in draw.permutation(len(shape)))
    return [draw.floats(shape)], {"shape": draw.choice(shuffled, (-1,), (*shape[:1], 1, -1))}


def broadcasting(draw):
    shape = draw.shape()
    return [draw.floats(draw.part_of(shape))], {"shape": shape}


def repeating(each):
    def inputs(draw):
        (x,), options = along_axis(draw)
        counts = [draw.integer(0, 3) for _ in range(x.shape[options["axis"]])]
        return [x], options | {"repeats": counts if each else draw.integer(1, 3)}

    return inputs


def joining(draw):
    (x,), options = along_axis(draw)
    shapes = [list(x.shape) for _ in range(draw.integer(1, 2))]
    for shape in shapes:
        shape[options["axis"]] = draw.length(least=0)
    return [x, *map(draw.floats, shapes)], options


def picking(draw):
    x = draw.floats(draw.shape(least_axes=1))
    return [x, draw.labels(draw.length(), 2 * len(x)) - len(x)], {}


def placing(draw):
    x = draw.floats(draw.shape(least_axes=1))
    rows = np.array(draw.permutation(len(x))[: draw.integer(1, len(x))])
    return [x, rows, draw.floats(draw.part_of((len(rows), *x.shape[1:])))], {}


def masking(draw):
    x = draw.floats(draw.shape(least_axes=1))
    return [x, draw.mask(x.shape), draw.floats(())], {}


def pair(draw, low, high):
    return draw.integer(low, high), draw.integer(low, high)


def convolving(algorithm, banks=False):
    def inputs(draw):
        kernel, dilation, padding = pair(draw, 1, 3), pair(draw, 1, 2), pair(draw, 0, 2)
        spans = [(k - 1) * d + 1 - 2 * p for k, d, p in zip(kernel, dilation, padding, strict=True)]
        size = [max(span, 1) + draw.length(least=0) for span in spans]
        batch, channels, filters = (draw.integer(1, min(3, draw.longest)) for _ in range(3))
        weight = (batch,) * banks + (filters, channels, *kernel)
        shapes = [(batch, channels, *size), weight, filters][: draw.choice(3, 2)]
        options = {"stride": pair(draw, 1, 3), "padding": padding, "dilation": dilation}
        return [draw.floats(shape) for shape in shapes], options | {"algorithm": algorithm}

    return inputs


def pooling(draw):
    kernel = pair(draw, 1, 3)
    padding = tuple(draw.integer(0, k // 2) for k in kernel)
    size = [k - p + draw.length(least=0) for k, p in zip(kernel, padding, strict=True)]
    stride = draw.choice(None, pair(draw, 1, 4))
    options = {"kernel_size": kernel, "stride": stride, "padding": padding}
    return [draw.floats((*pair(draw, 1, 2), *size))], options


def neighbouring_channels(draw):
    x = draw.floats((draw.integer(1, 2), draw.length(), draw.length()))
    return [x], {"size": draw.integer(1, 5), "alpha": 0.7, "beta": draw.choice(0.75, 2), "k": 1.5}


def scores_and_labels(draw, shape=None):
    rows, classes = shape or (draw.length(), draw.length(least=2))
    return [draw.floats((rows, classes), -5, 5), draw.labels(rows, classes)], {}


def scores_and_probabilities(draw):
    (scores, _), options = scores_and_labels(draw)
    return [scores, draw.floats(scores.shape, 0.01, 1)], options


def alike(first, second):
    def inputs(draw):
        shape = draw.shape()
        return [draw.floats(shape, *first), draw.floats(shape, *second)], {}

    return inputs


def affine(draw):
    inputs, outputs = draw.length(), draw.length()
    shapes = [(*draw.shape()[:2], inputs), (outputs, inputs), outputs]
    return [draw.floats(shape) for shape in shapes], {}


def normalising(draw):
    shape = (draw.length(least=3), *draw.shape(least_axes=1)[:2])
    return [draw.floats(shape), draw.floats(shape[1]), draw.floats(shape[1])], {}


def on_axis(**drawn):
    """``along_axis``, with more options. Each is a function of (draw, the axis's length)."""

    def inputs(draw):
        (x,), options = along_axis(draw)
        return [x], options | {n: each(draw, x.shape[options["axis"]]) for n, each in drawn.items()}

    return inputs


def spreading(draw):
    shape = tuple(length + 2 for length in draw.shape(least_axes=1))
    options = {
        "axis": draw.choice(None, draw.axis(len(shape))),
        "keepdims": draw.choice(False, True),
    }
    return [draw.floats(shape)], options | {"correction": draw.integer(0, 1)}


def stacking(draw):
    shape = draw.shape()
    return [draw.floats(shape), draw.floats(shape)], {"axis": draw.axis(len(shape) + 1)}


def matrices(draw):
    return [draw.floats(draw.shape(least_axes=2))], {"diagonal": draw.integer(-3, 3)}


def padding(mode):
    def inputs(draw):
        x = draw.floats((1, 2, draw.length(least=4), draw.length(least=4)))
        widths = [draw.integer(-2 * (mode == "constant"), 3) for _ in range(4)]
        return [x], {"pad": widths, "mode": mode, "value": 1.5 * (mode == "constant")}

    return inputs


def gathering(draw):
    (x,), options = along_axis(draw)
    shape = [draw.integer(1, length) for length in x.shape]
    shape[options["axis"]] = draw.length()
    return [x, draw.labels(shape, x.shape[options["axis"]])], options


def looking_up(draw):
    table = draw.floats((draw.length(), draw.length()))
    return [draw.labels(draw.shape(), len(table)), table], {}


def last_axes(draw):
    shape = (*draw.shape()[:2], draw.length(least=4))
    last = shape[-draw.integer(1, len(shape)) :]
    return [draw.floats(each) for each in (shape, last, last)[: draw.integer(1, 3)]], {
        "shape": last
    }


def attending(mask=None):
    def inputs(draw):
        heads, queries, keys, width = draw.integer(1, 2), *(draw.length(least=2) for _ in range(3))
        shapes = (heads, queries, width), (heads, keys, width), (heads, keys, draw.length())
        arrays = [draw.floats(shape, -1, 1) for shape in shapes]
        if mask:
            return [*arrays, mask(draw, (queries, keys))], {}
        return arrays, {"is_causal": draw.choice(True, False), "scale": draw.choice(None, 0.3)}

    return inputs


def enlarging(draw):
    kernel, stride, channels = pair(draw, 1, 3), pair(draw, 1, 3), pair(draw, 1, 2)
    shapes = [(2, channels[0], *pair(draw, 3, 4)), (*channels, *kernel), channels[1]]
    options = {"output_padding": [draw.integer(0, step - 1) for step in stride]}
    return [*map(draw.floats, shapes)], options | {"stride": stride, "padding": pair(draw, 0, 1)}


def any_size(draw):
    return [draw.floats((2, 1, draw.length(), draw.length()))], {"output_size": pair(draw, 1, 3)}


def sequences(**choices):
    def inputs(draw):
        shape = draw.length(least=2), draw.length(least=3), *draw.shape()[:2]
        labels = draw.labels(shape[:1] + shape[2:], shape[1])
        labels[0] = 2  # so that not all are ignored
        options = {name: draw.choice(*values) for name, values in choices.items()}
        return [draw.floats(shape), labels], options

    return inputs


# What takes more than a name to say


def with_dim(name, run=lambda function, *tensors, **options: function(*tensors, **options)):
    """An op that differs only in ``axis=`` and ``keepdims=``. ``run`` may say how to call it."""

    def oracle(torch, *tensors, **options):
        renamed = {"axis": "dims" if name == "roll" else "dim", "keepdims": "keepdim"}
        options = {renamed.get(option, option): value for option, value in options.items()}
        return run(getattr(torch, name), *tensors, **options)

    return lambda inputs: Op(
        name,
        lambda *tensors, **options: run(getattr(minnn, name), *tensors, **options),
        oracle,
        inputs,
    )


def both(name, run, inputs):
    """``run`` is given the function, whose name in PyTorch is ``nn.functional.<name>``."""
    function = name.partition("/")[0]
    return Op(
        name,
        lambda *tensors, **options: run(getattr(minnn, function), *tensors, **options),
        lambda torch, *tensors, **o: run(getattr(torch.nn.functional, function), *tensors, **o),
        inputs,
    )


def with_parameters(layer, **tensors):
    """The layer with these tensors for parameters, so that gradients reach them."""
    layer.to_device(tensors["weight"].device)
    vars(layer).update(tensors)
    return layer


def linear(x, weight, bias):
    return with_parameters(nn.Linear(*weight.shape[::-1]), weight=weight, bias=bias)(x)


def batch_norm(x, weight, bias):
    kind = nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d
    return with_parameters(kind(len(weight)), weight=weight, bias=bias)(x)


def torch_batch_norm(torch, x, weight, bias):
    return torch.nn.functional.batch_norm(x, None, None, weight, bias, training=True)


def dropout(x):
    minnn.manual_seed(5)
    return nn.Dropout(0.25)(x)


def torch_dropout(torch, x):
    """PyTorch has masks of its own, so it borrows the one that minnn makes on the host."""
    return x * torch.tensor(dropout(minnn.ones(tuple(x.shape))).numpy() > 0) / 0.75


def assigned(x, key, value):
    result = x.clone()
    result[key] = value
    return result


def reducing(name):
    def oracle(torch, x, axis, keepdims):
        axes = tuple(range(x.ndim)) if axis is None else axis
        return operator.attrgetter(name)(torch)(x, dim=axes, keepdim=keepdims)

    return oracle


def torch_argmax(torch, x, axis, keepdims):
    axes = sorted(np.arange(x.ndim)[... if axis is None else np.atleast_1d(axis)].tolist())
    rows = x.movedim(axes, list(range(-len(axes), 0))).flatten(-len(axes))
    kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    return rows.argmax(-1).reshape(kept) if keepdims else rows.argmax(-1)


def torch_transpose(torch, x, axes):
    return x.permute(tuple(range(x.ndim))[::-1] if axes is None else axes)


def torch_repeat(torch, x, repeats, axis):
    return x.repeat_interleave(torch.tensor(repeats), dim=axis)


def torch_softmax(torch, x, axis, beta=1.0):
    return torch.softmax(beta * x, axis)


def torch_log_softmax(torch, x, axis):
    return torch.log_softmax(x, axis)


def torch_conv2d(torch, x, weight, bias=None, algorithm=None, **geometry):
    convolve = torch.nn.functional.conv2d
    if weight.ndim == 4:
        return convolve(x, weight, bias, **geometry)
    return torch.stack([convolve(*each, bias, **geometry) for each in zip(x, weight, strict=True)])


class Cube(minnn.Function):
    def forward(self, x):
        self.x = x
        return x * x * x

    def backward(self, grad):
        return grad * self.x * self.x * 3


softplus = minnn.elementwise(lambda x: np.log1p(np.exp(x)), lambda x, y: 1 - np.exp(-y))

POSITIVE, UNIT, F = (0.3, 3), (0.05, 0.95), "nn.functional."
COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">=": "ge", ">": "gt"}

#: Their shapes are drawn, and stay small.
SMALL = [
    row("add", "add", two()),
    row("subtract", "subtract", two()),
    row("hadamard", "multiply", two()),
    row("divide", "divide", two(second=POSITIVE)),
    row("power", "pow", two(first=POSITIVE)),
    row("maximum", "maximum", two()),
    row("minimum", "minimum", two()),
    row("where", "where", condition_and_two),
    row("broadcast_add", "add", matrix_and_vector),
    *(row(name, name, one()) for name in ("relu", "sigmoid", "tanh", "exp", "abs", "sign")),
    row("square", "square", one()),
    row("log", "log", one(*POSITIVE)),
    row("sqrt", "sqrt", one(*POSITIVE)),
    same("-", operator.neg, one()),
    same("+ - * //with numbers", lambda x: (2 - x) * 3 / 4 + 1 / (x + 1), one(*POSITIVE)),
    same("**/with numbers", lambda x: x**3 + x**2 + 1.5**x, one()),
    *(same(sign, getattr(operator, name), with_ties) for sign, name in COMPARISONS.items()),
    same("& | ~", lambda a, b: (a & ~b) | (~a & b), two_masks),
    row("elementwise", F + "softplus", one(), softplus),
    row("Function", lambda torch, x: x**3, one(), Cube.apply),
    row("matmul", "matmul", factors),
    row("sum", reducing("sum"), over_axes),
    row("mean", reducing("mean"), over_axes),
    row("max", reducing("amax"), over_axes),
    row("min", reducing("amin"), over_axes),
    row("argmax", torch_argmax, over_axes),
    row("norm", reducing("linalg.vector_norm"), over_axes),
    row(
        "norm/p=1",
        lambda torch, x, **axes: reducing("sum")(torch, x.abs(), **axes),
        over_axes,
        lambda x, **axes: minnn.norm(x, 1, **axes),
    ),
    row("transpose", torch_transpose, permuting),
    row("reshape", "reshape", reshaping),
    row("broadcast_to", lambda torch, x, shape: x.broadcast_to(shape), broadcasting),
    row("repeat/one count", torch_repeat, repeating(each=False)),
    row("repeat/a count each", torch_repeat, repeating(each=True)),
    row(
        "concatenate",
        lambda torch, *parts, axis: torch.cat(parts, axis),
        joining,
        lambda *parts, axis: minnn.concatenate(parts, axis),
    ),
    same("clone", lambda x: x.clone(), one()),
    row("fill", lambda torch, x: x.clone().fill_(3), one(), lambda x: x.clone().fill(3)),
    same("index/slices", lambda x, axis: x[..., ::2][None, -1], along_axis),
    same("index/rows", operator.getitem, picking),
    same("assign/slices", lambda x, axis: assigned(x, slice(0, None, 2), x[-1]), along_axis),
    same("assign/rows", assigned, placing),
    same("assign/mask", assigned, masking),
    row("softmax", torch_softmax, with_beta),
    row("log_softmax", torch_log_softmax, along_axis),
    *(
        row(f"conv2d/{algorithm}", torch_conv2d, convolving(algorithm))
        for algorithm in ("auto", "direct", "gemm", "implicit_gemm")
    ),
    row("conv2d/a bank per sample", torch_conv2d, convolving("auto", banks=True)),
    row("max_pool2d", F + "max_pool2d", pooling),
    row("avg_pool2d", F + "avg_pool2d", pooling),
    row("local_response_norm", F + "local_response_norm", neighbouring_channels),
    row("cross_entropy", F + "cross_entropy", scores_and_labels),
    row("cross_entropy/probabilities", F + "cross_entropy", scores_and_probabilities),
    row("cross_entropy/smoothed", F + "cross_entropy", smoothed(scores_and_labels)),
    row("cross_entropy/both", F + "cross_entropy", smoothed(scores_and_probabilities)),
    row(
        "nll_loss",
        lambda torch, x, y: torch.nn.functional.nll_loss(torch.log_softmax(x, 0), y),
        scores_and_labels,
        lambda x, y: minnn.nll_loss(minnn.log_softmax(x, 0), y),  # raw scores would get a warning
    ),
    row("mse_loss", F + "mse_loss", alike((-2, 2), (-2, 2))),
    row("binary_cross_entropy", F + "binary_cross_entropy", alike(UNIT, UNIT)),
    row(
        "binary_cross_entropy_with_logits",
        F + "binary_cross_entropy_with_logits",
        alike((-5, 5), UNIT),
    ),
    row("Linear", F + "linear", affine, linear),
    row("BatchNorm1d", torch_batch_norm, normalising, batch_norm),
    row("Dropout", torch_dropout, one(), dropout),
    row("dropout", torch_dropout, one(), lambda x: minnn.manual_seed(5) or minnn.dropout(x, 0.25)),
    row(
        "swapaxes",
        lambda torch, x, first, second: x.swapaxes(first, second),
        fixed((2, 3, 4), first=-1, second=0),
    ),
    with_dim("stack", lambda f, *parts, **axis: f(parts, **axis))(stacking),
    with_dim("split", lambda f, x, size, **axis: f(x, size, **axis)[-1])(
        on_axis(size=lambda draw, n: draw.choice(2, [n // 2, n - n // 2]))
    ),
    with_dim("roll")(on_axis(shifts=lambda draw, n: draw.integer(-7, 7))),
    with_dim("cumsum")(along_axis),
    with_dim("gather", lambda f, x, index, **axis: f(x, index=index, **axis))(gathering),
    *(with_dim(name)(spreading) for name in ("var", "std")),
    *(row(name, name, matrices) for name in ("tril", "triu")),
    *(
        row(f"pad/{mode}", F + "pad", padding(mode))
        for mode in ("constant", "reflect", "replicate", "circular")
    ),
    row(
        "clamp", "clamp", lambda draw: (one()(draw)[0], {"min": draw.choice(-1, None), "max": 0.5})
    ),
    row("leaky_relu", F + "leaky_relu", one()),
    row("gelu", F + "gelu", one(-3, 3)),
    row("gelu/tanh", F + "gelu", fixed((3, 5), approximate="tanh")),
    row("embedding", F + "embedding", looking_up),
    both("layer_norm", lambda f, x, *affine, shape: f(x, shape, *affine), last_axes),
    *(
        row(
            f"scaled_dot_product_attention/{case}",
            F + "scaled_dot_product_attention",
            attending(mask),
        )
        for case, mask in {"plain": None, "mask": Draw.mask, "added": Draw.floats}.items()
    ),
    row("conv_transpose2d", F + "conv_transpose2d", enlarging),
    row("adaptive_avg_pool2d", F + "adaptive_avg_pool2d", any_size),
    row("cross_entropy/sequences", F + "cross_entropy", sequences(label_smoothing=(0, 0.1))),
    row(
        "cross_entropy/ignoring",
        F + "cross_entropy",
        sequences(ignore_index=(0, 1), reduction=("mean", "sum", "none"), label_smoothing=(0, 0.1)),
    ),
]

#: They find their positions on the host, so they read values.
READING = [
    with_dim("sort", lambda f, x, **options: f(x, **options).values)(
        on_axis(descending=lambda draw, n: draw.choice(False, True))
    ),
    with_dim("topk", lambda f, x, **options: f(x, **options).values)(
        on_axis(k=lambda draw, n: draw.integer(1, n))
    ),
]

#: Their shapes are the least that reach the kernels for large inputs, and no multiple of a tile.
LARGE = [
    row("matmul/several tiles", "matmul", fixed((19, 31), (31, 21))),
    row("matmul/register tiles", "matmul", fixed((67, 35), (35, 70))),
    row("matmul/large register tiles", "matmul", fixed((256, 65, 3), (3, 66))),
    row("matmul/split inner axis", "matmul", fixed((5, 531), (531, 3))),
    row("matmul/split register tiles", "matmul", fixed((33, 531), (531, 37))),
    row("Linear/split inner axis", F + "linear", fixed((5, 531), (3, 531), 3), linear),
    row("sum/by block", reducing("sum"), fixed((3, 301), axis=1, keepdims=False)),
    row("sum/in parts", reducing("sum"), fixed((131, 133), axis=None, keepdims=False)),
    row("mean/long columns", reducing("mean"), fixed((1031, 33), axis=0, keepdims=True)),
    row("max/by block", reducing("amax"), fixed((5, 3, 67), axis=(0, 2), keepdims=False)),
    row("min/by block", reducing("amin"), fixed((3, 301), axis=-1, keepdims=True)),
    row("argmax/by block", torch_argmax, fixed((3, 301), axis=1, keepdims=False)),
    row("softmax/by block", torch_softmax, fixed((2, 301, 3), axis=1, beta=-0.7)),
    row("log_softmax/by block", torch_log_softmax, fixed((3, 67), axis=-1)),
    row("cross_entropy/many rows", F + "cross_entropy", lambda d: scores_and_labels(d, (301, 11))),
    row("conv2d/17 filters", torch_conv2d, fixed((3, 3, 9, 8), (17, 3, 3, 2), 17, padding=1)),
    row("conv2d/67 filters", torch_conv2d, fixed((2, 3, 7, 6), (67, 3, 2, 3), 67)),
    row("conv2d/split inner axis", torch_conv2d, fixed((2, 59, 5, 4), (3, 59, 3, 3), 3)),
    row("BatchNorm2d", torch_batch_norm, fixed((5, 3, 7, 9), 3, 3), batch_norm),
]

OPS = SMALL + LARGE


def typed(array, dtype):
    return array.astype(dtype) if array.dtype.kind == "f" else array


def forward_and_backward(op, arrays, options, draw, device, dtype="float32", orders=ORDERS):
    """Run the op, reading no value. Returns its result, that result's gradient, and its inputs."""
    tensors = [draw.tensor(typed(array, dtype), device, orders) for array in arrays]
    for tensor in tensors:
        tensor.requires_grad = tensor.dtype.kind == "f"
    result = op.run(*tensors, **options)
    # Unequal weights, or the errors of outputs with a constant sum would cancel.
    weights = np.array(np.random.default_rng(0).integers(1, 16, result.shape) / 8)
    if result.requires_grad:
        result.backward(draw.tensor(weights.astype(result.dtype), device, orders))
    return result, weights, tensors


def exercise_every_op(device, dtype="float32"):
    """Run every row forward and backward on fixed inputs, without reading any value."""
    for op in OPS:
        draw = Draw.seeded(1)
        forward_and_backward(op, *op.inputs(draw), draw, device, dtype, ORDERS[:1])


def read(tensor):
    return tensor.to_host().numpy()


def assert_close(got, wanted, terms=0):
    """Equal in shape, and in value but for the rounding of the type that ``got`` has.

    The tolerance follows the array's own size, however small. Where it is what is left after larger
    ``terms`` have cancelled, their last few bits are allowed for as well.
    """
    got, wanted = (read(x) if isinstance(x, Tensor) else np.asarray(x) for x in (got, wanted))
    assert got.shape == wanted.shape
    if got.dtype.kind != "f":
        np.testing.assert_array_equal(got, wanted)
        return
    tolerance = 1e-11 if got.dtype == np.float64 else 2e-5
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    last_bits = 4 * np.finfo(got.dtype).eps * np.abs(terms).max(initial=0)
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * largest + last_bits)
