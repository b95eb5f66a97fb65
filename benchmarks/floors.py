"""What NumPy itself allows on a network of Linear and ReLU layers, as two more contestants.

Both use the memory order that minnn does: each column of an activation is one example.
"""

import itertools
import math

import numpy as np
from workloads import Epoch, Workload


def suits(w: Workload) -> bool:
    return all(kind in ("Linear", "ReLU") for kind, *_ in w.layers)


def _weights(w: Workload) -> list[np.ndarray]:
    """Each is (inputs, outputs)."""
    random = np.random.default_rng(0)
    shapes = [tuple(sizes) for kind, *sizes in w.layers if kind == "Linear"]
    return [np.float32(random.uniform(-1, 1, shape) / math.sqrt(shape[0])) for shape in shapes]


def products(w: Workload, x: np.ndarray, y: np.ndarray, device: str) -> Epoch:
    """A step's matrix products and nothing else, so it learns nothing and has no loss."""
    weights = _weights(w)

    def epoch() -> float:
        for _ in range(len(x) // w.batch_size):
            inputs = [x[: w.batch_size].T]
            for weight in weights:
                inputs.append(weight.T @ inputs[-1])
            grad = inputs.pop()
            for weight in reversed(weights):
                inputs.pop() @ grad.T
                grad = weight @ grad if inputs else None
        return math.nan

    return epoch


def by_hand(w: Workload, x: np.ndarray, y: np.ndarray, device: str) -> Epoch:
    """The whole step, with no tensors, no graph and no checks, and the weights updated in place."""
    weights, random = _weights(w), np.random.default_rng(0)
    biases = [np.zeros((weight.shape[1], 1), np.float32) for weight in weights]
    sums = {id(each): (np.zeros_like(each), np.zeros_like(each)) for each in weights + biases}
    columns, clock = np.arange(w.batch_size), itertools.count(1)

    def update(parameter: np.ndarray, grad: np.ndarray, step: int) -> None:
        (grads, squares), rate = sums[id(parameter)], w.lr
        direction = np.add(np.multiply(grads, 0.9, out=grads), grad, out=grads)
        if w.optimizer == "adam":
            np.add(np.multiply(squares, 0.999, out=squares), np.square(grad, out=grad), out=squares)
            spread = np.add(np.sqrt(squares, out=grad), 1e-7, out=grad)
            direction = np.divide(grads, spread, out=grad)
            rate *= math.sqrt((1 - 0.999**step) / 0.001) / ((1 - 0.9**step) / 0.1)
        parameter -= np.multiply(direction, rate, out=grad)

    def train(rows: np.ndarray, step: int) -> float:
        inputs, correct = [x.take(rows, 0).T], (y.take(rows), columns)
        for weight, bias in zip(weights, biases, strict=True):
            out = weight.T @ inputs[-1]
            out += bias
            inputs.append(out if weight is weights[-1] else out.clip(0, np.inf, out=out))
        scores = inputs.pop()
        grad = np.exp(scores - scores.max(0))
        grad /= grad.sum(0)
        loss = -np.log(grad[correct]).sum() / len(rows)
        grad[correct] -= 1
        grad /= len(rows)
        for weight, bias in zip(weights[::-1], biases[::-1], strict=True):
            below = inputs.pop()
            for_weight, for_bias = below @ grad.T, grad.sum(1, keepdims=True)
            grad = (weight @ grad) * (below > 0) if inputs else None
            update(weight, for_weight, step)
            update(bias, for_bias, step)
        return loss

    def epoch() -> float:
        order = random.permutation(len(x)).reshape(-1, w.batch_size)
        return float(np.mean([train(rows, next(clock)) for rows in order]))

    return epoch
