"""Comparisons that fail with a hint."""

import sys

import numpy as np
import pytest

import minnn


def require(condition, hint):
    __tracebackhide__ = True
    if not condition:
        pytest.fail(hint)


def without(*names):
    """A fixture that fails a check if it runs minnn's own function of one of these names."""

    def watch(frame, event, argument):
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
        if event == "call" and name in names and module.startswith("minnn."):
            pytest.fail(f"This ran minnn's {name}, which is the answer.\nHint: Write it yourself.")

    @pytest.fixture(autouse=True)
    def own_work():
        before = sys.getprofile()
        sys.setprofile(watch)
        yield
        sys.setprofile(before)

    return own_work


def expect(got, expected, hint, tolerance=1e-4):
    """Compare numbers, arrays or tensors on any device."""
    __tracebackhide__ = True
    require(got is not None, f"Got None. Is a return missing?\nHint: {hint}")
    got, expected = (
        np.asarray(each.to_host() if isinstance(each, minnn.Tensor) else each)
        for each in (got, expected)
    )
    require(
        got.shape == expected.shape,
        f"Expected shape {expected.shape}, got {got.shape}.\nHint: {hint}",
    )
    wrong = ~np.isclose(got, expected, rtol=tolerance, atol=tolerance)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        place = f" at {first} ({wrong.sum()} of {wrong.size} differ)" if first else ""
        pytest.fail(f"Expected {expected[first]:.6g}, got {got[first]:.6g}{place}.\nHint: {hint}")


def expect_gradients(function, *tensors, hint):
    __tracebackhide__ = True
    try:
        minnn.gradcheck(function, *tensors)
    except AssertionError as error:
        raise pytest.fail.Exception(f"{error}\nHint: {hint}") from None


def expect_budget(function, *tensors, kernel, reads, writes, hint):
    """Limit the reads and writes of global memory in one launch of the kernel of this name."""
    __tracebackhide__ = True
    with minnn.profile() as profile:
        function(*tensors)
    require(kernel in profile.kernels, f"{kernel} was never launched: it should do the work.")
    used = profile.kernels[kernel]
    require(used.launches == 1, f"{kernel} was launched {used.launches} times: once is enough.")
    require(used.reads >= sum(t.size for t in tensors), f"{kernel} does not read all its input.")
    require(
        used.reads <= reads and used.writes <= writes,
        f"{used.reads} reads and {used.writes} writes, on a budget of {reads} and {writes}.\n"
        f"Hint: {hint}",
    )
