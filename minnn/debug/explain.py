"""``explain``: run an op on a tiny example, and print the code that it went through."""

import difflib
import inspect
import itertools
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import Context
from functools import partial
from types import CodeType, FrameType
from typing import Any

import numpy as np

from minnn import optim, randomness
from minnn.backends import runtime_for
from minnn.functional import (
    algebra,
    arranging,
    choosing,
    elementwise,
    losses,
    network,
    sequences,
    statistics,
)
from minnn.ops import layout, matmul, normalize
from minnn.tensor import Tensor, apply

type Make = Callable[..., Tensor]  # from lengths to a trainable tensor on the device

PUBLIC = {
    name: function
    for module in (
        elementwise,
        algebra,
        arranging,
        choosing,
        statistics,
        network,
        sequences,
        losses,
    )
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
    and not name.startswith("_")
    and name != "multinomial"  # it runs on the host, with no op or kernel to show
    and function.__annotations__["return"] is Tensor
}

#: The arguments of those that cannot take a 2 x 2 matrix for each one that they require.
ARGUMENTS: dict[str, Callable[[Make], tuple[Any, ...]]] = {
    "broadcast_add": lambda make: (make(2, 2), make(2)),
    "where": lambda make: (make(2) > 0, make(2), make(2)),
    "reshape": lambda make: (make(2, 2), 4),
    "broadcast_to": lambda make: (make(2), (2, 2)),
    "repeat": lambda make: (make(2), 2),
    "concatenate": lambda make: ([make(2), make(2)],),
    "stack": lambda make: ([make(2), make(2)],),
    **dict.fromkeys(("roll", "cumsum", "clamp"), lambda make: (make(2, 2), 1)),
    "swapaxes": lambda make: (make(2, 2), 0, 1),
    "gather": lambda make: (make(2), 0, make(2).astype("int64")),
    "one_hot": lambda make: (make(2).astype("int64"), 2),
    "pad": lambda make: (make(2), (1, 1)),
    "embedding": lambda make: (make(2).astype("int64"), make(2, 2)),
    "layer_norm": lambda make: (make(2, 2), 2, make(2), make(2)),
    "conv_transpose2d": lambda make: (make(2, 2, 4, 4), make(2, 2, 3, 3)),
    "adaptive_avg_pool2d": lambda make: (make(1, 1, 4, 4), 1),
    "conv2d": lambda make: (make(2, 2, 4, 4), make(2, 2, 3, 3), make(2)),
    "max_pool2d": lambda make: (make(1, 1, 4, 4), 2),
    "avg_pool2d": lambda make: (make(1, 1, 4, 4), 2),
    "local_response_norm": lambda make: (make(1, 4), 3),
    "cross_entropy": lambda make: (make(2, 2), make(2).astype("int64")),
    "nll_loss": lambda make: (make(2, 2), make(2).astype("int64")),
}

#: Calls of the ops that have no function of their own, but a layer, an operator or a method.
OTHERS: dict[str, Callable[[Make], Callable[[], Tensor]]] = {
    "linear": lambda make: partial(apply, matmul.linear, make(1, 2, 2), make(2, 2), make(2)),
    "batch_norm": lambda make: partial(
        apply, normalize.batch_norm, make(2, 2), make(2), make(2), eps=1e-5, statistics=[]
    ),
    "triangle": lambda make: partial(arranging.tril, make(2, 2)),
    "negative": lambda make: make(2).__neg__,
    "compare": lambda make: partial(make(2).__lt__, make(2)),
    "logical": lambda make: partial((make(2) > 0).__and__, make(2) > 0),
    "index": lambda make: partial(lambda x: x[[1, 0]][:, [0]], make(2, 2)),
    "assign": lambda make: partial(_assigned, make(2, 2).clone(), make(2)),
    "fill": lambda make: partial(make(2).detach().clone().fill, 0),
    "clone": lambda make: make(2).clone,
    "astype": lambda make: partial(make(2).astype, "float64"),
    "to_device": lambda make: partial(make(2).to_device, "cpu"),
}

OPTIMIZERS: dict[str, list[Callable[[list[Tensor]], optim.Optimizer]]] = {
    "sgd": [partial(optim.SGD, lr=0.1), partial(optim.SGD, lr=0.1, momentum=0.9)],
    "adam": [optim.Adam],
    "adamw": [optim.AdamW],
    "rmsprop": [optim.RMSprop],
    "adadelta": [optim.Adadelta],
}

NAMES = sorted([*PUBLIC, *OTHERS, *OPTIMIZERS])


def explain(name: str | Callable[..., Any]) -> None:
    """Print an op's formula, its NumPy code and its kernels, as in ``explain("matmul")``.

    It is all read from the source that runs, forward and backward, and needs no GPU.
    """
    # A fresh context, so that a surrounding no_grad() does not hide the backward pass.
    with warnings.catch_warnings(action="ignore"):  # the example's values mean nothing
        print(Context().run(_explanation, _known(getattr(name, "__name__", name))))


def _known(asked: object) -> str:
    """The op's own name, also for ``"MaxPool2d"`` or ``"minnn.relu"``."""
    spellings = {name.replace("_", ""): name for name in NAMES}
    plain = str(asked).rpartition(".")[2].strip().lower().replace("_", "")
    if plain in spellings:
        return spellings[plain]
    close = [spellings[each] for each in difflib.get_close_matches(plain, spellings)]
    guess = f" Did you mean {' or '.join(close)}?" if close else ""
    raise ValueError(f"explain: there is no op {asked!r}.{guess} The ops are: {', '.join(NAMES)}")


def _explanation(name: str) -> str:
    randomness.given_keys.set(itertools.repeat(np.uint32(0)))  # the user's masks stay as they were
    call = _example(name, "cpu")
    with _functions_run() as functions:
        _backward(call())
    home = "minnn.optim." if name in OPTIMIZERS else "minnn.ops."
    ops = [code for code, module in functions.items() if module.startswith(home)]
    if name != "to_device":  # backward hands each gradient to `move`, whatever the op
        ops = [code for code in ops if code is not layout.move.__code__]
    primitives = [code for code, module in functions.items() if ".backends.cpu." in module]
    formula = [inspect.getdoc(PUBLIC[name]) or ""] if name in PUBLIC else []
    if name in OPTIMIZERS:
        ops = [code for code in ops if code.co_name.startswith(name)]
    if own := [code for code in ops if code.co_name == name or name in OPTIMIZERS]:
        modules = [sys.modules[functions[code]] for code in own]
        formula[:0] = [
            inspect.getdoc(getattr(m, c.co_name)) or "" for m, c in zip(modules, own, strict=True)
        ]
    else:  # it is put together from other ops
        ops.insert(0, inspect.unwrap(PUBLIC[name]).__code__)

    steps = "The update" if name in OPTIMIZERS else "Forward and backward"
    sections: dict[str, Iterable[str]] = {
        f"{name}: the formula": [text.replace("``", "") for text in formula],
        f"{steps}, written once for every device": map(_source, ops),
        'NumPy: what "cpu" runs for that': map(_source, primitives),
        'Numba: the kernels that "jit" launches': _kernels(name, "jit"),
        'CUDA: the kernels that "cuda" and "sim" launch, on small inputs': _kernels(name, "sim"),
    }
    parts = []
    for title, blocks in sections.items():
        body = "\n\n".join(blocks) or "Nothing: no element has to be computed."
        parts.append(f"{title}\n{'=' * len(title)}\n\n{body}")
    return "\n\n\n".join(parts)


def _example(name: str, device: str) -> Callable[[], Tensor]:
    def make(*shape: int) -> Tensor:
        return Tensor(np.full(shape, 0.5), device=device, requires_grad=True)

    if name in OPTIMIZERS:
        return partial(_stepped, [build([make(2)]) for build in OPTIMIZERS[name]], make(2))
    if name in OTHERS:
        return OTHERS[name](make)
    if name in ARGUMENTS:
        return partial(PUBLIC[name], *ARGUMENTS[name](make))
    parameters = inspect.signature(PUBLIC[name]).parameters.values()
    return partial(PUBLIC[name], *[make(2, 2) for each in parameters if each.default is each.empty])


def _stepped(optimizers: list[optim.Optimizer], grad: Tensor) -> Tensor:
    for optimizer in optimizers:
        optimizer.params[0].grad = grad
        optimizer.step()
    return grad.detach()


def _assigned(x: Tensor, row: Tensor) -> Tensor:
    x[0] = row
    return x


def _backward(result: Tensor) -> None:
    if result.requires_grad:
        result.backward(result)  # any values of the right shape will do


@contextmanager
def _functions_run() -> Iterator[dict[CodeType, str]]:
    """The functions that a block calls, each with its module, but for checks and inner ones."""
    functions: dict[CodeType, str] = {}

    def note(frame: FrameType, event: str, argument: object) -> None:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if (
            event == "call"
            and "<" not in code.co_qualname
            and module not in ("minnn.ops.checks", "minnn.ops.windows")
        ):
            functions[code] = module

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield functions
    finally:
        sys.setprofile(before)


def _kernels(name: str, device: str) -> list[str]:
    """Each kernel that the op launches, followed by the device functions that it calls."""
    with runtime_for(device).recording(execute=False) as launches:
        call = _example(name, device)
        launches.clear()
        _backward(call())
    blocks = []
    shown: set[Any] = set()
    for kernel in [launch.kernel.py_func for launch in launches]:
        helpers = [each for each in _device_functions(kernel) if each not in shown]
        shown |= {each for each in helpers if not _is_generated(each.__code__)}
        if kernel not in shown:
            blocks.append("\n\n".join(_source(each.__code__) for each in (kernel, *helpers)))
        shown.add(kernel)
    return list(dict.fromkeys(blocks))


def _device_functions(function: Any) -> list[Any]:
    names = inspect.getclosurevars(function)
    used = [*names.nonlocals.values(), *(names.globals[name] for name in sorted(names.globals))]
    direct = [each.py_func for each in used if hasattr(each, "py_func")]
    return list(dict.fromkeys(f for each in direct for f in (each, *_device_functions(each))))


def _is_generated(code: CodeType) -> bool:
    return code.co_filename.startswith("<")


def _source(code: CodeType) -> str:
    path = code.co_filename.replace("\\", "/").rpartition("/minnn/")[2]
    place = "generated" if _is_generated(code) else f"minnn/{path}, line {code.co_firstlineno}"
    return f"# {place}\n{textwrap.dedent(inspect.getsource(code)).rstrip()}"
