"""The transposed convolution: a convolution whose forward and backward have changed places."""

from typing import Any

from minnn.backends.interface import Array, Backend, Shape
from minnn.ops import Result, once
from minnn.ops.conv import conv2d, input_gradient
from minnn.ops.conv_plan import Plan


def conv_transpose2d(
    backend: Backend, x: Array, weight: Array, *, shape: Shape, **geometry: Any
) -> Result:
    """y = what conv2d's backward gives to an input of ``shape``, if its result's gradient is x"""
    plan = Plan(backend, shape, weight.shape, x.dtype.itemsize, **geometry)
    convolved = once(lambda grad: conv2d(backend, grad, weight, **geometry))
    return input_gradient(backend, plan, x, weight, shape), (
        lambda grad: convolved(grad)[0],
        lambda grad: convolved(grad)[1][1](x),
    )
