import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from minnn.data import load_idx, mnist

PIXELS = np.arange(5 * 3 * 4, dtype=np.uint8).reshape(5, 3, 4) * 4
LABELS = np.array([0, 46, 2, 200, 1], np.uint8)
IMAGES = "train-images-idx3-ubyte"


def idx(values, shape=None):
    shape = shape or values.shape
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + values.tobytes()


def write_set(folder, name="{part}-{kind}-idx{axes}-ubyte", pack=bytes, test="t10k"):
    for part, rows in (("train", slice(0, 3)), (test, slice(3, 5))):
        for kind, values in (("images", PIXELS[rows]), ("labels", LABELS[rows])):
            path = folder / name.format(part=part, kind=kind, axes=values.ndim)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pack(idx(values)))


def assert_is_the_set(loaded, pixels=PIXELS):
    (x, y), (x_test, y_test) = loaded
    assert (x.dtype, y.dtype, len(x)) == (np.float32, np.int64, 3)
    np.testing.assert_array_equal(np.concatenate([x, x_test]), pixels[:, None] / np.float32(255))
    np.testing.assert_array_equal(np.concatenate([y, y_test]), LABELS)


def test_mnist_is_whole_and_needs_little_more_memory_than_its_floats():
    tracemalloc.start()
    (x, y), (x_test, y_test) = mnist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (x.shape, x_test.shape) == ((60000, 1, 28, 28), (10000, 1, 28, 28))
    assert (y[:3].numpy().tolist(), y_test[:3].numpy().tolist()) == ([5, 0, 4], [7, 2, 1])
    assert x.mean().item() == pytest.approx(0.1307, abs=1e-4)
    assert peak < 1.15 * (x.nbytes + x_test.nbytes)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{part}-{kind}-idx{axes}-ubyte.gz", gzip.compress),
        ("{part}-{kind}-idx{axes}-ubyte.gz", bytes),
        ("{part}-{kind}-idx{axes}-ubyte", gzip.compress),
        ("{part}-{kind}.idx{axes}-ubyte", bytes),
        ("{part}-{kind}-idx{axes}-ubyte (1).GZ", gzip.compress),
        ("kmnist-{part}-{kind}-idx{axes}-ubyte", bytes),
        ("MNIST/raw/{part}-{kind}-idx{axes}-ubyte", bytes),
        ("{part}-{kind}-idx{axes}-ubyte/{part}-{kind}.idx{axes}-ubyte", bytes),
    ],
)
def test_a_set_is_read_however_it_was_saved(tmp_path, name, pack):
    write_set(tmp_path / "my [data]", name, pack)
    assert_is_the_set(load_idx(str(tmp_path / "my [data]")))


def test_both_forms_and_macos_companions_are_one_set(tmp_path):
    write_set(tmp_path / "raw")
    write_set(tmp_path / "raw", "{part}-{kind}-idx{axes}-ubyte.gz", gzip.compress)
    write_set(tmp_path / "raw", "._{part}-{kind}-idx{axes}-ubyte", lambda _: b"attributes")
    assert_is_the_set(load_idx(tmp_path))


def test_several_sets_need_a_prefix_and_emnist_comes_upright(tmp_path):
    for prefix in ("emnist-digits", "emnist-letters"):
        write_set(tmp_path, prefix + "-{part}-{kind}-idx{axes}-ubyte", test="test")
    with pytest.raises(ValueError, match="several sets.*emnist-letters.*prefix="):
        load_idx(tmp_path)
    assert_is_the_set(load_idx(tmp_path, prefix="emnist-digits"), PIXELS.transpose(0, 2, 1))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("shape", [(2_000_000, 28, 28), (2**32 - 1,) * 3])
def test_a_header_that_claims_too_much_is_refused_without_allocating(tmp_path, pack, shape):
    write_set(tmp_path)
    (tmp_path / IMAGES).write_bytes(pack(idx(PIXELS, shape)))
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"{IMAGES}.*header claims"):
        load_idx(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "starts with"),
        (b"<!DOCTYPE html><html>", "starts with b'<!DOCTYPE"),
        (idx(LABELS), "with 3 axes"),
        (idx(PIXELS[:3]) + b"\0", "holds more"),
        (gzip.compress(idx(PIXELS[:3]))[:-5], "ended before"),
        (gzip.compress(idx(PIXELS[:3]))[:-8] + bytes(8), "CRC"),
        (idx(PIXELS), "5 images but .* 3 labels"),
        (idx(PIXELS[:3, :2]), "different sets"),
    ],
    ids=["empty", "page", "labels", "long", "cut", "corrupt", "count", "size"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    write_set(tmp_path)
    (tmp_path / IMAGES).write_bytes(content)
    with pytest.raises(ValueError, match=f"{IMAGES}.*{message}"):
        load_idx(tmp_path)


def test_what_is_missing_is_named(tmp_path):
    write_set(tmp_path)
    with pytest.raises(FileNotFoundError, match="is a file"):
        load_idx(tmp_path / IMAGES)
    (tmp_path / IMAGES).unlink()
    with pytest.raises(FileNotFoundError, match=rf"named like {IMAGES}\.gz\. "):
        load_idx(tmp_path)


def test_qmnist_labels_are_the_first_of_a_row_of_integers(tmp_path):
    write_set(tmp_path, "qmnist-{part}-{kind}-idx{axes}-ubyte", test="test")
    for part, labels in (("train", LABELS[:3]), ("test", LABELS[3:])):
        rows = np.c_[labels, np.full((len(labels), 7), 2100)].astype(">i4")
        content = struct.pack(">3I", 0x0C02, *rows.shape) + rows.tobytes()
        (tmp_path / f"qmnist-{part}-labels-idx1-ubyte").unlink()
        (tmp_path / f"qmnist-{part}-labels-idx2-int.gz").write_bytes(gzip.compress(content))
        (tmp_path / f"qmnist-{part}-labels.tsv.gz").touch()
    assert_is_the_set(load_idx(tmp_path))
