"""Cutting data into batches and parts."""

import numpy as np
import pytest
from op_table import read

import minnn
from minnn import Tensor
from minnn.data import batches, one_hot, split


def numbered(rows, device="cpu"):
    """Images that are filled with their own label."""
    x = np.arange(rows, dtype="float32")[:, None, None] + np.zeros((2, 3))
    return Tensor(x, device=device), minnn.arange(rows, device=device)


def labels_of(parts):
    for x, y in parts:
        assert (read(x) == read(y)[:, None, None]).all()
        yield read(y).tolist()


@pytest.mark.parametrize(
    ("rows", "batch_size", "sizes"),
    [
        (8, 4, [4, 4]),
        (10, 4, [4, 4, 2]),
        (9, 4, [4, 5]),
        (5, 4, [5]),
        (3, 1, [1, 1, 1]),
        (3, 2, [3]),
        (3, 50, [3]),
        (1, 4, [1]),
        (0, 4, []),
    ],
)
@pytest.mark.parametrize("shuffle", [False, True])
def test_every_row_comes_once_and_a_lone_last_one_joins_the_batch_before(
    device, rows, batch_size, sizes, shuffle
):
    seen = list(labels_of(batches(*numbered(rows, device), batch_size=batch_size, shuffle=shuffle)))
    assert [len(labels) for labels in seen] == sizes
    order = [label for labels in seen for label in labels]
    assert (sorted(order) if shuffle else order) == list(range(rows))


def test_each_epoch_has_its_own_order_and_a_seed_fixes_them_on_every_device(device):
    def two_epochs(device):
        minnn.manual_seed(3)
        data = numbered(20, device)
        return [list(labels_of(batches(*data, batch_size=6, shuffle=True))) for _ in range(2)]

    first, second = two_epochs(device)
    assert first != second
    assert [first, second] == two_epochs("cpu")


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_batch_may_be_changed_and_the_data_stays(shuffle):
    x = minnn.ones(4, 2)
    for (batch,) in batches(x, batch_size=2, shuffle=shuffle):
        batch[0] = 5
        assert read(batch).tolist() == [[5, 5], [1, 1]]
    assert read(x).tolist() == [[1, 1]] * 4


@pytest.mark.parametrize("shuffle", [False, True])
def test_gradients_flow_back_from_batches(device, shuffle):
    x = Tensor([1, 2, 3, 4], device=device, requires_grad=True)
    for (batch,) in batches(x, batch_size=2, shuffle=shuffle):
        (batch * batch).sum().backward()
    assert read(x.grad).tolist() == [2, 4, 6, 8]


def test_mistakes_are_refused_at_the_call_and_not_at_the_first_batch():
    x, y = numbered(4)
    with pytest.raises(minnn.ShapeError, match=r"same number of rows, got \[\(4, 2, 3\), \(3,\)\]"):
        batches(x, y[1:], batch_size=2)
    with pytest.raises(ValueError, match="batch_size must be at least 1"):
        batches(x, y, batch_size=0)
    with pytest.raises(TypeError, match="batch_size must be a whole number"):
        batches(x, y, batch_size=2.5)
    with pytest.raises(minnn.DeviceError, match="to_device"):
        batches(x, y.to_device("sim"), batch_size=2)


def test_split_holds_out_a_random_fraction(device):
    kept, held = labels_of(split(*numbered(40, device), fraction=0.25))
    assert len(held) == 10
    assert sorted(kept + held) == list(range(40))
    assert sorted(held) not in (list(range(10)), list(range(30, 40)))


@pytest.mark.parametrize("fraction", [0, 1, 0.01, 0.99, 20, float("nan")])
def test_split_refuses_to_leave_a_part_empty(fraction):
    with pytest.raises(ValueError, match="one part empty"):
        split(*numbered(10), fraction=fraction)


def test_one_hot(device):
    rows = one_hot(Tensor([2, 0], device=device))
    assert (read(rows).tolist(), rows.dtype) == ([[0, 0, 1], [1, 0, 0]], "float32")
    assert read(one_hot(Tensor([[1]], device=device), 4)).tolist() == [[[0, 1, 0, 0]]]


@pytest.mark.parametrize("label", [3, -1])
def test_one_hot_refuses_a_label_out_of_range(device, label):
    with pytest.raises(ValueError, match="from 0 to 2"):
        read(one_hot(Tensor([0, label], device=device), 3))


def test_one_hot_refuses_floats():
    with pytest.raises(TypeError, match="astype"):
        one_hot([0.5])
