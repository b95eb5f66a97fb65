"""Ops of your own, which run on every device."""

import copy
from collections.abc import Callable
from typing import Any

from minnn import dtypes
from minnn.autograd import no_grad
from minnn.backends.interface import Array, Backend, Formula, Gradient
from minnn.backends.runtime.trace import trace
from minnn.errors import ShapeError
from minnn.ops import Result, checks, once
from minnn.tensor import Operand, Tensor, apply, apply_elementwise, carries_gradient, wrap


def elementwise(formula: Formula, derivative: Formula) -> Callable[..., Tensor]:
    """Make an op from two lines of NumPy: ``formula(x)``, and its slope ``derivative(x, y)``.

    The derivative sees the input x and the output y. "cpu" calls the two functions; elsewhere
    each is traced into one kernel, so they may use arithmetic, comparisons, ``np.where`` and
    NumPy's common functions, but no ``if`` on the values.
    """
    # Traced at once, so that a laptop gives the same answer as a GPU would.
    if not trace(formula, [dtypes.FLOAT32]).reads:
        raise TypeError("elementwise: the formula does not use x; for a constant, use minnn.full")
    trace(derivative, [dtypes.FLOAT32, dtypes.FLOAT32])

    def op(backend: Backend, x: Array) -> Result:
        # `0.1 * (x > 0)` is float64 to NumPy, and `x > 0` is boolean: keep the input's type.
        y = backend.map(lambda x: formula(x).astype(x.dtype, copy=False), x)

        def chain_rule(g: Array, x: Array, y: Array) -> Array:
            return (g * derivative(x, y)).astype(g.dtype, copy=False)

        return y, [lambda grad: backend.map(chain_rule, grad, x, y)]

    def function(x: Operand, *, out: Tensor | None = None) -> Tensor:
        return apply_elementwise(op, x, floats=True, out=out)

    name = getattr(formula, "__name__", "<lambda>")
    op.__name__ = function.__name__ = "elementwise" if name == "<lambda>" else name
    return function


class Function:
    """Any other op: subclass this, write ``forward`` and ``backward``, and call ``apply``.

    Both methods see Tensors, so they run on every device, and no graph is recorded inside them.
    Each call gets a fresh instance, on which ``forward`` may keep what ``backward`` needs.
    PyTorch's spelling, with static methods and ``ctx``, works too.
    """

    saved_tensors: tuple[Tensor, ...] = ()

    def forward(self, *inputs: Any) -> Tensor:
        """Return the result, one tensor."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, *inputs) method")

    def backward(self, grad: Tensor) -> Any:
        """Return the gradient of the input, or a tuple with one (or None) for each input."""
        raise NotImplementedError(f"{type(self).__name__} needs a backward(self, grad) method")

    def save_for_backward(self, *tensors: Tensor) -> None:
        """Keep these tensors' present values as ``saved_tensors``."""
        self.saved_tensors = tuple(wrap(tensor._array) for tensor in tensors)

    def __call__(self, *inputs: Any) -> Tensor:
        return self._run(*inputs)

    @classmethod
    def apply(cls, *inputs: Any) -> Tensor:
        """Run the op on tensors (and any other arguments), and record it in the graph."""
        return cls()._run(*inputs)

    def _run(self, *inputs: Any) -> Tensor:
        cls, name = type(self), type(self).__name__
        if not any(isinstance(each, Tensor) for each in inputs):
            raise TypeError(f"{name}: at least one input must be a Tensor")
        if any(carries_gradient(each) for each in inputs if not isinstance(each, Tensor)):
            raise TypeError(
                f"{name}: tensors inside a list would get no gradient; pass each as an input of "
                f"its own, as in {name}.apply(*tensors)"
            )
        context = copy.copy(self)
        own = [wrap(each._array) if isinstance(each, Tensor) else each for each in inputs]

        @once
        def gradients(grad: Array) -> tuple[Any, ...]:
            with no_grad():
                returned = cls.backward(context, wrap(grad))
            grads = tuple(returned) if isinstance(returned, tuple | list) else (returned,)
            if len(grads) != len(own):
                raise TypeError(
                    f"{name}.backward: return one gradient or None for each of the {len(own)} "
                    f"inputs, not {len(grads)}"
                )
            return grads

        def gradient_of(position: int, backend: Backend, x: Array) -> Gradient:
            return lambda grad: _checked(name, backend, gradients(grad)[position], x)

        def op(backend: Backend, *arrays: Array) -> Result:
            with no_grad():
                result = cls.forward(context, *own)
            if not isinstance(result, Tensor):
                raise TypeError(
                    f"{name}.forward must return one Tensor, not {type(result).__name__}"
                )
            if result.dtype.kind != "f":
                return result._array, ()
            return result._array, [gradient_of(n, backend, x) for n, x in enumerate(arrays)]

        op.__name__ = name
        return apply(op, *inputs)


def _checked(name: str, backend: Backend, grad: Any, x: Array) -> Array:
    if grad is None:
        return backend.full_like(x, 0)
    if not isinstance(grad, Tensor):
        raise TypeError(f"{name}.backward must return Tensors, not {type(grad).__name__}")
    checks.same_device(f"{name}.backward", x.device, grad.device)
    if checks.broadcast(f"{name}.backward", grad.shape, x.shape) != grad.shape:
        raise ShapeError(
            f"{name}.backward: an input of shape {x.shape} got a gradient of {grad.shape}"
        )
    return grad._array if grad.dtype == x.dtype else backend.astype(grad._array, x.dtype)
