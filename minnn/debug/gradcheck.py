"""Checking a gradient against finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minnn import nn, randomness
from minnn.autograd import backward, no_grad, recording
from minnn.backends import backend_for
from minnn.tensor import Tensor


def gradcheck(
    fn: Callable[..., Tensor],
    *tensors: Tensor,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-4,
) -> bool:
    """Compare the gradients of ``fn(*tensors)`` with ``(f(x + eps) - f(x - eps)) / (2 * eps)``.

    Returns True, or raises AssertionError naming the worst element. The check works in float64 on
    the tensors' own device, and leaves them as they were. It covers the tensors that require a
    gradient (every float tensor, if none does) and, if ``fn`` is a layer, its parameters. Each
    element costs two calls of ``fn``, so keep the tensors small.
    """
    named = {t: f"input {n}" for n, t in enumerate(tensors) if isinstance(t, Tensor)}
    floats = [tensor for tensor in named if tensor.dtype.kind == "f"]
    checked = [tensor for tensor in floats if tensor.requires_grad] or floats
    if isinstance(fn, nn.Layer):
        named |= {tensor: name for name, tensor in fn._tensors().items()}
        checked = [*checked, *(p for p in fn.parameters() if p.requires_grad)]
    if not checked:
        raise ValueError("gradcheck: pass at least one float tensor, as in gradcheck(fn, x)")

    saved = {
        tensor: (tensor._array, tensor._node, tensor._origin, tensor._view_of) for tensor in named
    }
    state = randomness.get_state()

    def run() -> Tensor:
        randomness.set_state(state)  # the same dropout masks in every call
        result = fn(*[t.clone() if isinstance(t, Tensor) else t for t in tensors])  # fn may write
        if not isinstance(result, Tensor):
            raise TypeError(f"gradcheck: fn must return a Tensor, not {type(result).__name__}")
        if result.dtype != np.float64:
            raise TypeError(
                f"gradcheck: fn turned float64 inputs into {result.dtype}, which is too coarse for "
                "finite differences; leave out the conversion, or use astype('float64')"
            )
        return result

    try:
        for tensor in named:
            if tensor.dtype.kind == "f":
                _load(tensor, tensor._read())
        for tensor in checked:
            tensor._become_leaf()
        _compare(run, {tensor: named[tensor] for tensor in checked}, eps, atol, rtol)
    finally:
        randomness.set_state(state)
        for tensor, before in saved.items():
            tensor._array, tensor._node, tensor._origin, tensor._view_of = before
    return True


@np.errstate(all="ignore")
def _compare(
    run: Callable[[], Tensor], checked: dict[Tensor, str], eps: float, atol: float, rtol: float
) -> None:
    with recording.set(True):
        result = run()
    # Unequal weights, or the errors of outputs with a constant sum (a softmax's) would cancel.
    weights = np.random.default_rng(0).uniform(0.5, 1.5, result.shape)
    weights.flat[:1] = 1  # so that the slopes of a single number are reported as they are
    seed = Tensor(weights, result.dtype, result.device)._array
    grads = dict(backward(result._node, seed)) if result._node is not None else {}

    def score() -> float:
        with no_grad():
            return float(np.sum(run()._read() * weights))

    failures = []
    for tensor, name in checked.items():
        grad = grads.get(tensor._node)  # type: ignore[arg-type]
        claimed = np.zeros(tensor.shape) if grad is None else backend_for(grad.device).to_host(grad)
        measured = _slopes(score, tensor, eps)
        excess = np.nan_to_num(abs(claimed - measured) / (atol + rtol * abs(measured)), nan=np.inf)
        if excess.size and excess.max() > 1:
            at = tuple(map(int, np.unravel_index(excess.argmax(), tensor.shape)))
            failures.append((excess.max(), name, at, claimed[at], measured[at]))
    if failures:
        _, name, at, got, wanted = max(failures)
        of = "" if result.size == 1 else " (for a randomly weighted sum of the outputs)"
        raise AssertionError(
            f"gradcheck: the gradient of {name} is wrong, worst at element {at}: backward gives "
            f"{got:.6g} where finite differences give {wanted:.6g}{of}"
        )


def _slopes(score: Callable[[], float], tensor: Tensor, eps: float) -> NDArray[Any]:
    values, slopes = np.array(tensor._read()), np.zeros(tensor.shape)
    for at in np.ndindex(tensor.shape):
        for direction in (1, -1):
            nudged = values.copy()
            nudged[at] += direction * eps
            _load(tensor, nudged)
            slopes[at] += direction * score() / (2 * eps)
    _load(tensor, values)
    return slopes


def _load(tensor: Tensor, values: NDArray[Any]) -> None:
    tensor._array = Tensor(values, "float64", tensor.device)._array
