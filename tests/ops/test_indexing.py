"""Reading and assigning by index, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from op_table import Draw, assert_close, read

import minnn
from minnn import ShapeError, Tensor


def random_key(draw, shape):
    """A valid key that mixes integers, slices, new axes, an ellipsis, index arrays and masks."""
    key, axis, picks = [], 0, draw.integer(0, 3)
    may_skip = True
    while axis < len(shape) and draw.integer(0, 7):
        length = shape[axis]
        kind = draw.choice("slice", "integer", "array", "mask", "new axis", "ellipsis")
        if kind == "new axis":
            key.append(None)
        elif kind == "ellipsis" and may_skip:
            key.append(...)
            axis, may_skip = draw.integer(axis, len(shape)), False
        elif kind == "integer" and length:
            key.append(draw.integer(-length, length - 1))
            axis += 1
        elif kind == "array" and length:
            positions = draw.labels(draw.part_of((2, picks)), 2 * length) - length
            key.append(positions.tolist() if positions.size and draw.integer(0, 1) else positions)
            axis += 1
        elif kind == "mask" and picks <= math.prod(covered := shape[axis:][: draw.integer(1, 2)]):
            key.append(draw.rng.permutation(math.prod(covered)).reshape(covered) < picks)
            axis += len(covered)
        else:
            start, stop = (draw.choice(None, draw.integer(-6, 6)) for _ in range(2))
            key.append(slice(start, stop, draw.choice(None, 2, -1, -3)))
            axis += 1
    if not may_skip:  # what follows an ellipsis counts from the last axis
        key += [slice(None)] * (len(shape) - axis)
    return tuple(key)


def random_case(data, device):
    draw = Draw(lambda low, high: data.draw(st.integers(low, high)))
    values = draw.floats([draw.choice(3, 4, 2, 1, 0) for _ in range(draw.choice(3, 2, 1, 4, 0))])
    key = random_key(draw, values.shape)
    on_device = [
        Tensor(part, device=device) if isinstance(part, np.ndarray) and draw.integer(0, 1) else part
        for part in key
    ]
    x = draw.tensor(values.astype("float32"), device)
    x.requires_grad = True
    return draw, values, x, key, tuple(on_device)


def totals(positions, weights, size):
    return np.bincount(np.ravel(positions), np.ravel(weights), size)


@settings(max_examples=200)
@given(data=st.data())
def test_reading_follows_numpy_and_sends_gradients_to_what_was_read(device, data):
    draw, values, x, key, own_key = random_case(data, device)
    picked = x[own_key]
    np.testing.assert_array_equal(read(picked), np.float32(values[key]), strict=True)
    weights = draw.floats(picked.shape)
    picked.backward(Tensor(weights, device=device))
    positions = np.arange(values.size).reshape(values.shape)[key]
    assert_close(x.grad, totals(positions, weights, values.size).reshape(values.shape))


@settings(max_examples=200)
@given(data=st.data())
def test_assigning_follows_numpy_and_sends_gradients_to_what_remains(device, data):
    draw, values, x, key, own_key = random_case(data, device)
    new = draw.floats(draw.part_of(values[key].shape))
    value, result = Tensor(new, device=device, requires_grad=True), x.clone()
    result[own_key] = value
    # Number the elements of both inputs, and let NumPy say where each ends up.
    origins = np.arange(values.size).reshape(values.shape)
    origins[key] = np.broadcast_to(
        values.size + np.arange(new.size).reshape(new.shape), values[key].shape
    ).copy()
    both = np.concatenate([values.ravel(), new.ravel()])
    np.testing.assert_array_equal(read(result), both[origins])
    np.testing.assert_array_equal(read(x), values)
    weights = draw.floats(values.shape)
    result.backward(Tensor(weights, device=device))
    shares = totals(origins, weights, both.size)
    assert_close(x.grad, shares[: values.size].reshape(values.shape))
    assert_close(value.grad, shares[values.size :].reshape(new.shape))


@pytest.mark.parametrize(
    "key",
    [
        (0, slice(None), [1, 2]),
        (slice(None), 0, [1, 2]),
        (slice(None), [1, 0], ..., [2, 3]),
        (slice(None), [1, 0], None, [2, 3]),
        ([],),
        (range(2),),
        ([True, False],),
        (np.uint8([1, 1]), np.int32(2)),
        (True,),
        (slice(None), np.False_),
    ],
    ids=str,
)
def test_unusual_keys_follow_numpy(device, key):
    values = np.arange(24, dtype="float32").reshape(2, 3, 4)
    np.testing.assert_array_equal(
        read(Tensor(values, device=device)[key]), values[key], strict=True
    )


def test_a_tensor_with_no_axes_can_be_masked(device):
    x = Tensor(3.0, device=device)
    assert read(x[x > 0]).tolist() == [3]
    assert x[x < 0].shape == (0,)
    x[x > 0] = 7
    assert x.item() == 7


def test_a_value_may_have_spare_leading_axes(device):
    x = minnn.zeros(2, 3, device=device)
    row = Tensor([[1, 2, 3]], device=device, requires_grad=True)
    x[0] = row
    x[1, 2] = row[:, :1]
    x.sum().backward()
    assert read(x).tolist() == [[1, 2, 3], [0, 0, 1]]
    assert read(row.grad).tolist() == [[2, 1, 1]]


def test_a_value_that_a_later_one_overwrites_gets_no_gradient(device):
    x = minnn.zeros(3, device=device)
    values = Tensor([1, 2, 3], device=device, requires_grad=True)
    x[[0, 0, 2]] = values
    x.sum().backward()
    assert read(x).tolist() == [2, 0, 3]
    assert read(values.grad).tolist() == [0, 1, 1]


def test_changing_a_key_afterwards_does_not_change_the_gradient(device):
    x = Tensor([1, 2, 3], device=device, requires_grad=True)
    mask, positions, stop = np.array([True, False, False]), np.array([1, 1]), Tensor(1)
    masked = x.clone()
    masked[mask] = 0
    total = masked.sum() + 10 * x[positions].sum() + 100 * x[:stop].sum() + 1000 * x[mask].sum()
    mask[:], positions[:] = False, 2
    stop += 1
    total.backward()
    assert read(x.grad).tolist() == [1100, 21, 1]


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (2, IndexError, "index: 2 is out of range for axis 0 of shape (2, 3): use -2 to 1"),
        (
            (..., -4),
            IndexError,
            "index: -4 is out of range for axis 1 of shape (2, 3): use -3 to 2",
        ),
        ((0, 0, 0), IndexError, "index: too many indices for a tensor of shape (2, 3)"),
        ((..., ...), IndexError, "index: a key can have only one ellipsis"),
        ([0, 2], IndexError, "out of range for an axis of length 2: use -2 to 1"),
        (1.0, IndexError, "expected integers, slices or a mask, got float64"),
        ("name", IndexError, "expected integers, slices or a mask"),
        (slice(0, 1.5), TypeError, "index: a slice takes whole numbers, got 0:1.5"),
        (slice(0, 2, 0), ValueError, "index: the step of a slice cannot be 0"),
        ([True, False, True], ShapeError, "a mask of shape (3,) does not match axes of (2, 3)"),
        (([0, 1], [0, 1, 2]), ShapeError, "shapes (2,) and (3,) do not broadcast"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_key_gets_one_sentence_on_every_device(device, key, error, message):
    x = minnn.ones(2, 3, device=device)
    with pytest.raises(error) as reading:
        x[key]
    with pytest.raises(error) as writing:
        x[key] = 5
    assert message in str(reading.value)
    assert message in str(writing.value)
    assert read(x).min() == read(x).max() == 1


def test_positions_on_a_device_are_checked_by_the_time_a_value_is_read(device):
    x = minnn.ones(2, 3, device=device)
    with pytest.raises(IndexError, match="use -3 to 2"):
        read(x[Tensor([0], device=device), Tensor([3], device=device)])
    assert x.sum().item() == 6


def test_a_value_that_does_not_fit_is_refused(device):
    x = minnn.ones(2, 3, device=device)
    with pytest.raises(ShapeError, match=r"assign: shape \(2,\) does not broadcast to \(3,\)"):
        x[0] = minnn.ones(2, device=device)
    with pytest.raises(ShapeError, match=r"assign: shape \(2, 3\) does not broadcast to \(3,\)"):
        x[0] = x


def test_rows_of_a_large_tensor_in_another_memory_order():
    values = np.random.default_rng(0).random((700, 500), np.float32)
    rows = np.random.default_rng(1).integers(0, 500, 900)
    x = Tensor(values, requires_grad=True)
    picked = x.T[rows]
    picked.sum().backward()
    np.testing.assert_array_equal(read(picked), values.T[rows])
    np.testing.assert_array_equal(read(x.grad), np.tile(np.bincount(rows, None, 500), (700, 1)))
