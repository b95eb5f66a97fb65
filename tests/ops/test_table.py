"""Every row of the op table: against PyTorch, against finite differences, and between devices.

Each new formula, type and memory order costs a compilation. Formulas all get their kernels from one
generator, so by default a few ops stand for the rest: in other orders, in float64, and on the
simulator, which compiles anew in each process. CI sets MINNN_TEST_EVERYTHING=1, which leaves
nothing out.
"""

import inspect
import os
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from op_table import (
    LARGE,
    OPS,
    ORDERS,
    READING,
    SMALL,
    Draw,
    assert_close,
    exercise_every_op,
    forward_and_backward,
    read,
    typed,
)

import minnn
from minnn.backends import DEVICES, runtime_for
from minnn.observe import Observer

#: Public functions of ``minnn.functional`` that have no gradient to check.
NOT_OPS = {
    *("zeros", "zeros_like", "ones", "full", "arange", "uniform", "normal", "bernoulli"),
    *("conv2d_workspace", "launch", "use_matmul", "multinomial"),
}

IN_FLOAT64 = {"add", "Linear", "softmax"}
IN_EVERY_ORDER = {
    *("add", "hadamard", "relu", "sum", "mean", "transpose", "reshape", "broadcast_to"),
    *("concatenate", "index", "matmul", "Linear", "softmax", "cross_entropy"),
    *("conv2d", "max_pool2d", "avg_pool2d"),
}


def in_full(op, device, chosen=IN_EVERY_ORDER):
    listed = op.name.partition("/")[0] in chosen
    return listed or device not in ("jit", "sim") or "MINNN_TEST_EVERYTHING" in os.environ


def cases(ops, devices, keep):
    pairs = [(device, op) for op in ops for device in devices if keep(op, device)]
    marked = [pytest.param(d, op, marks=[pytest.mark.gpu] * (d == "cuda")) for d, op in pairs]
    return pytest.mark.parametrize(("device", "op"), marked, ids=str)


def orders(op, device):
    return ORDERS if in_full(op, device) else ORDERS[:1]


def cancelling(op, weights):
    """These gradients are the difference between the result's gradient and a mean of it."""
    return weights if op.name.partition("/")[0] in ("softmax", "log_softmax") else 0


def drawing(data, **limits):
    return Draw(lambda low, high: data.draw(st.integers(low, high)), **limits)


def check_against_pytorch(torch, op, draw, device, dtype):
    arrays, options = op.inputs(draw)
    result, weights, tensors = forward_and_backward(
        op, arrays, options, draw, device, dtype, orders(op, device)
    )
    twins = [torch.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    wanted = op.oracle(torch, *twins, **options)
    assert result.device == device
    assert result.dtype == typed(wanted.detach().numpy(), dtype).dtype
    assert result.requires_grad == wanted.requires_grad
    assert_close(result, wanted.detach())
    if wanted.requires_grad:
        wanted.backward(torch.tensor(weights))
    for tensor, twin, array in zip(tensors, twins, arrays, strict=True):
        np.testing.assert_array_equal(read(tensor), array, "the op changed its input")
        assert (tensor.grad is None) == (twin.grad is None)
        if twin.grad is not None:
            assert (tensor.grad.dtype, tensor.grad.device) == (dtype, device)
            assert_close(tensor.grad, twin.grad, cancelling(op, weights))


def check_against_the_cpu(op, draw, device):
    inputs = op.inputs(draw)
    result, weights, tensors = forward_and_backward(
        op, *inputs, draw, device, orders=orders(op, device)
    )
    wanted, _, twins = forward_and_backward(op, *inputs, draw, "cpu")
    assert result.dtype == wanted.dtype
    assert_close(result, wanted)
    for tensor, twin in zip(tensors, twins, strict=True):
        assert (tensor.grad is None) == (twin.grad is None)
        if twin.grad is not None:
            assert_close(tensor.grad, twin.grad, cancelling(op, weights))


@pytest.mark.parametrize("op", SMALL + READING, ids=repr)
@settings(max_examples=10)
@given(data=st.data())
def test_value_and_gradient_are_pytorchs(torch, device, op, data):
    if device == "cpu":
        draw = drawing(data, longest=19, most_axes=4)
        check_against_pytorch(torch, op, draw, device, draw.choice("float32", "float64"))
    else:
        check_against_pytorch(torch, op, drawing(data, longest=7), device, "float32")


@pytest.mark.parametrize("op", LARGE, ids=repr)
def test_value_and_gradient_of_large_inputs_are_pytorchs(torch, device, op):
    check_against_pytorch(torch, op, Draw.seeded(0), device, "float32")


@cases(SMALL, ("jit", "sim", "cuda"), lambda op, device: device == "jit" or in_full(op, device))
@settings(max_examples=5)
@given(data=st.data())
def test_devices_agree(device, op, data):
    check_against_the_cpu(op, drawing(data, longest=19), device)


@pytest.mark.parametrize("op", LARGE, ids=repr)
def test_devices_agree_on_large_inputs(compiled_device, op):
    check_against_the_cpu(op, Draw.seeded(1), compiled_device)


def differentiable(op):
    draw = Draw.seeded(0)
    return forward_and_backward(op, *op.inputs(draw), draw, "cpu")[0].requires_grad


@cases(filter(differentiable, SMALL), DEVICES, partial(in_full, chosen=IN_FLOAT64))
def test_gradient_is_the_slope(device, op):
    for seed in range(4 if device == "cpu" else 1):
        draw = Draw.seeded(seed, longest=3 if device == "cpu" else 2)
        arrays, options = op.inputs(draw)
        tensors = [draw.tensor(x, device, ORDERS[: 4 if device == "cpu" else 1]) for x in arrays]
        assert minnn.gradcheck(lambda *inputs, o=options: op.run(*inputs, **o), *tensors)


def test_every_public_op_is_in_the_table():
    public = {
        name
        for name in minnn.__all__
        if getattr(getattr(minnn, name), "__module__", "").startswith("minnn.functional")
    }
    assert public - {op.name.partition("/")[0] for op in OPS + READING} == NOT_OPS


def test_the_table_runs_every_op_of_the_ops_package():
    class Names(Observer):
        def wrap(self, event, name, work):
            ran.add(inspect.unwrap(work))
            return work

    ran = set()
    with Names():
        exercise_every_op("cpu")
        minnn.ones(1).astype("float64").to_host()  # these two change what the table holds fixed
    defined = {
        function
        for _, module in inspect.getmembers(minnn.ops, inspect.ismodule)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__annotations__.get("return") is minnn.ops.Result and not name.startswith("_")
    }
    assert len(defined) > 40
    assert defined - ran == set()


def test_exercising_every_op_reads_no_value(kernel_device):
    class NoReads(Observer):
        def wrap(self, event, name, work):
            assert (event, name) != ("copy", "to_host")
            return work

    with runtime_for(kernel_device).recording(execute=False) as launches, NoReads():
        exercise_every_op(kernel_device)
    for_large_inputs = {"register_tiles", "reduce_by_block", "softmax_by_block", "implicit_product"}
    assert for_large_inputs <= {launch.name for launch in launches}
