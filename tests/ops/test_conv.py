"""Every convolution algorithm, in all three passes, and the memory that each takes."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from op_table import Draw, assert_close, convolving, read, torch_conv2d

import minnn
from minnn import ShapeError, Tensor
from minnn.backends import runtime_for
from minnn.cli.models import lenet
from minnn.ops import conv_plan

EVERYWHERE = ["auto", "direct", "gemm", "implicit_gemm"]
ON_THE_CPU = [*EVERYWHERE, "fft", "fft_tiling"]
every_algorithm = pytest.mark.parametrize(
    ("device", "algorithm"),
    [
        *(("cpu", name) for name in ON_THE_CPU),
        *((device, name) for device in ("jit", "sim") for name in EVERYWHERE),
        *(pytest.param("cuda", name, marks=pytest.mark.gpu) for name in EVERYWHERE),
    ],
)


def passes(draw, arrays, options, device, dtype="float32"):
    """The result, and the gradient of each input."""
    tensors = [draw.tensor(array.astype(dtype), device) for array in arrays]
    for tensor in tensors:
        tensor.requires_grad = True
    result = minnn.conv2d(*tensors, **options)
    result.backward(draw.tensor(weights_for(result).astype(dtype), device))
    return [result, *(tensor.grad for tensor in tensors)]


def weights_for(result):
    return np.random.default_rng(0).integers(-8, 9, tuple(result.shape)) / 8


def spread_over_the_image(arrays, options):
    """A Fourier transform leaves rounding errors even in pixels that should be exactly 0."""
    return max(np.abs(x).max(initial=0) for x in arrays) if "fft" in options["algorithm"] else 0


def check_against_direct(draw, arrays, options, device, dtype="float32"):
    wanted = passes(draw, arrays, options | {"algorithm": "direct"}, "cpu", "float64")
    for got, reference in zip(passes(draw, arrays, options, device, dtype), wanted, strict=True):
        assert got.dtype == dtype
        assert_close(got, reference, spread_over_the_image(arrays, options))


def drawn(data, algorithm):
    draw = Draw(lambda low, high: data.draw(st.integers(low, high)), longest=9)
    return draw, *convolving(algorithm, banks=draw.choice(False, False, True))(draw)


@every_algorithm
@given(data=st.data())
def test_all_three_passes_equal_the_direct_algorithms(device, algorithm, data):
    draw, arrays, options = drawn(data, algorithm)
    dtype = draw.choice("float32", "float64") if device == "cpu" else "float32"
    check_against_direct(draw, arrays, options, device, dtype)


@pytest.mark.parametrize("algorithm", ON_THE_CPU)
@settings(max_examples=30)
@given(data=st.data())
def test_all_three_passes_equal_pytorchs(torch, algorithm, data):
    """The op table does this for the algorithms of the other devices."""
    draw, arrays, options = drawn(data, algorithm)
    twins = [torch.tensor(array, requires_grad=True) for array in arrays]
    wanted = torch_conv2d(torch, *twins, **options)
    wanted.backward(torch.tensor(weights_for(wanted)))
    references = [wanted.detach(), *(twin.grad for twin in twins)]
    for got, reference in zip(passes(draw, arrays, options, "cpu"), references, strict=True):
        assert_close(got, reference, spread_over_the_image(arrays, options))


@pytest.mark.parametrize("algorithm", [name for name in ON_THE_CPU if name != "direct"])
@pytest.mark.parametrize(
    ("x", "weight", "geometry"),
    [
        ((50, 1, 28, 28), (6, 1, 5, 5), {"padding": 2}),
        ((50, 6, 14, 14), (16, 6, 5, 5), {}),
        ((1, 3, 75, 101), (4, 3, 3, 7), {"stride": (2, 3), "padding": (1, 0), "dilation": (3, 1)}),
        ((2, 2, 90, 45), (1, 2, 19, 2), {"dilation": (1, 20)}),
        ((7, 9, 6, 6), (5, 9, 1, 1), {"stride": 2}),
        ((7, 4, 6, 5), (5, 4, 6, 5), {}),
    ],
    ids=["first layer", "second layer", "several tiles", "wide kernel", "1x1", "one window"],
)
def test_sizes_of_real_networks(algorithm, x, weight, geometry):
    draw = Draw.seeded(len(algorithm))
    arrays = [draw.floats(shape) for shape in (x, weight, weight[0])]
    check_against_direct(draw, arrays, geometry | {"algorithm": algorithm}, "cpu")


@pytest.mark.parametrize("width", [1, 30], ids=["one channel", "many"])
@pytest.mark.parametrize("stride", [1, 2, 3, 5])
def test_the_implicit_product_fits_every_height_kernel_and_dilation(stride, width):
    draw = Draw.seeded(stride)
    for kernel, dilation, spare in itertools.product([1, 2, 3, 5], [1, 2, 3], [0, 1, 4, 11]):
        height = (kernel - 1) * dilation + 1 + spare
        shapes = (2, width, height, 3), (width, width, kernel, 2), width
        options = {"stride": (stride, 1), "dilation": (dilation, 1), "algorithm": "implicit_gemm"}
        check_against_direct(draw, [draw.floats(shape) for shape in shapes], options, "cpu", "f8")


def test_the_inputs_gradient_needs_memory_for_a_few_copies_of_the_weight():
    layer = minnn.nn.Conv2d(128, 128, 3, algorithm="implicit_gemm")
    x = minnn.ones(1, 128, 4, 4)
    x.requires_grad = True
    loss = layer(x).sum()
    assert traced_peak(loss.backward)[1] < 5 * layer.weight.nbytes


@every_algorithm
@pytest.mark.parametrize("limit", [1, 12_000])
def test_a_batch_convolved_in_pieces_gives_the_same(device, algorithm, limit, monkeypatch):
    draw = Draw.seeded(0)
    arrays = [draw.floats(shape) for shape in ((11, 2, 9, 8), (3, 2, 3, 2), 3)]
    options = {"padding": (1, 2), "algorithm": algorithm}
    whole = passes(draw, arrays, options, device)
    needed = minnn.conv2d_workspace((11, 2, 9, 8), (3, 2, 3, 2), **options, device=device)
    monkeypatch.setattr(conv_plan, "SCRATCH_BYTES", min(limit, needed - 1))
    for got, wanted in zip(passes(draw, arrays, options, device), whole, strict=True):
        assert_close(got, wanted)


@every_algorithm
@pytest.mark.parametrize("weight", [(3, 2, 3, 3), (0, 3, 2, 3, 3)], ids=["shared", "banks"])
def test_an_empty_batch_gives_an_empty_result_and_zero_gradients(device, algorithm, weight):
    arrays = [np.ones(shape) for shape in ((0, 2, 5, 6), weight, 3)]
    result, *gradients = passes(Draw.seeded(0), arrays, {"algorithm": algorithm}, device)
    assert read(result).shape == (0, 3, 3, 4)
    for gradient, array in zip(gradients, arrays, strict=True):
        np.testing.assert_array_equal(read(gradient), np.zeros(array.shape))


def traced_peak(work):
    """The result of ``work``, and the most bytes that it held at once on the host."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peak_on(device, work):
    if device == "cpu":
        return traced_peak(work)
    pool = runtime_for(device).pool
    pool.peak_bytes = before = pool.bytes_in_use
    return work(), pool.peak_bytes - before


@every_algorithm
@pytest.mark.parametrize(
    ("x", "weight", "geometry", "limit"),
    [
        ((12, 3, 40, 44), (5, 3, 5, 3), {}, None),
        ((12, 5, 40, 44), (3, 5, 3, 3), {"padding": 2, "stride": (2, 1), "dilation": 2}, None),
        ((12, 70, 9, 10), (3, 70, 3, 3), {}, None),
        ((16, 3, 40, 44), (6, 3, 3, 3), {"padding": 1}, 350_000),
    ],
    ids=["plain", "padded", "deep", "in pieces"],
)
def test_the_workspace_is_what_is_measured(
    device, algorithm, x, weight, geometry, limit, monkeypatch
):
    scale = 10 if device == "cpu" else 1  # enough to dwarf NumPy's own buffers
    if limit:
        monkeypatch.setattr(conv_plan, "SCRATCH_BYTES", limit * scale)
    if device != "cpu":  # offsets that an earlier test left there would not be counted
        monkeypatch.setattr(runtime_for(device), "_constants", {})
    x = minnn.ones((x[0] * scale, *x[1:]), device=device)
    weight, options = minnn.ones(weight, device=device), geometry | {"algorithm": algorithm}
    result, peak = peak_on(device, lambda: minnn.conv2d(x, weight, **options))
    stated = minnn.conv2d_workspace(x, weight, **options)
    assert stated == minnn.conv2d_workspace(x.shape, weight.shape, **options, device=device)
    assert peak - result.nbytes == pytest.approx(
        stated, rel=0.1, abs=100_000 if device == "cpu" else 100
    )
    assert not limit or stated <= limit * scale


def test_lenet_on_the_whole_test_set_stays_under_one_and_a_half_gigabytes():
    _, (x, _) = minnn.data.mnist()
    model = lenet((1, 28, 28), 10).eval()
    with minnn.no_grad():
        scores, peak = traced_peak(lambda: model(x))
        assert_close(scores[-7:], model(x[-7:]))
    assert scores.shape == (10_000, 10)
    assert x.nbytes < peak < 1.5e9


def ones(*shape):
    return lambda device: minnn.ones(shape, device=device)


IMAGES, FILTERS = ones(2, 3, 5, 5), ones(4, 3, 3, 3)


@pytest.mark.parametrize(
    ("op", "tensors", "options", "message"),
    [
        ("conv2d", [IMAGES, ones(4, 3, 6, 3)], {}, "covers 6x3 pixels but .* only 5x5"),
        ("conv2d", [IMAGES, FILTERS], {"dilation": 3}, "covers 7x7 pixels"),
        ("conv2d", [IMAGES, FILTERS], {"stride": 0}, "stride must be .* 1 or more, got 0"),
        ("conv2d", [IMAGES, FILTERS], {"stride": (1, 1, 1)}, "a number or a pair"),
        ("conv2d", [IMAGES, FILTERS], {"dilation": 0}, "dilation must be"),
        ("conv2d", [IMAGES, FILTERS], {"padding": -1}, "padding must be"),
        ("conv2d", [IMAGES, ones(4, 2, 3, 3)], {}, "has 3 channels but .* expects 2"),
        ("conv2d", [IMAGES, ones(3, 4, 3, 3, 3)], {}, "2 samples need 2 filter banks"),
        ("conv2d", [IMAGES, ones(3, 3)], {}, "expected a weight of shape"),
        ("conv2d", [IMAGES, FILTERS, ones(3)], {}, r"a bias of shape \(4,\), got \(3,\)"),
        ("conv2d", [ones(3, 5, 5), FILTERS], {}, r"images of shape \(N, C, H, W\)"),
        ("max_pool2d", [IMAGES], {"kernel_size": 6}, "covers 6x6 pixels"),
        ("max_pool2d", [IMAGES], {"kernel_size": 2, "stride": 0}, "stride must be"),
        ("max_pool2d", [IMAGES], {"kernel_size": 2, "padding": 2}, "at most half the kernel"),
        ("avg_pool2d", [IMAGES], {"kernel_size": 0}, "kernel_size must be"),
        ("avg_pool2d", [ones(5, 5)], {"kernel_size": 2}, "expected images"),
        ("local_response_norm", [ones(5)], {"size": 2}, r"expected shape \(N, C, ...\)"),
        ("softmax", [IMAGES], {"axis": 4}, "axis 4 is out of range .* use -4 to 3"),
        ("log_softmax", [IMAGES], {"axis": -5}, "axis -5 is out of range"),
        ("sum", [IMAGES], {"axis": (0, 4)}, "axis 4 is out of range"),
        ("mean", [IMAGES], {"axis": (1, -3)}, "name one axis twice"),
        ("norm", [IMAGES], {"p": 1, "axis": 4}, "axis 4 is out of range"),
        ("max", [ones(2, 0)], {"axis": 1}, "no element to choose"),
        ("argmax", [ones()], {"axis": 0}, "it has no axes"),
        ("transpose", [IMAGES], {"axes": (0, 1)}, "list all 4 axes"),
        ("reshape", [IMAGES], {"shape": (7, -1)}, "has 150 elements"),
        ("broadcast_to", [IMAGES], {"shape": (5, 5)}, "does not broadcast to"),
        ("repeat", [IMAGES], {"repeats": [1, 2], "axis": 1}, "expected 1 or 3 counts"),
        ("matmul", [ones(2, 3), ones(2, 3)], {}, "3 columns and the second 2 rows"),
        ("matmul", [ones(2, 3, 3), ones(4, 3, 3)], {}, "do not broadcast"),
        ("add", [ones(2, 3), ones(2)], {}, r"\(2, 3\) and \(2,\) do not broadcast"),
        ("broadcast_add", [ones(2, 3), ones(2)], {}, r"\(N, M\) and \(M,\)"),
        ("cross_entropy", [ones(3), ones(3)], {}, r"scores of shape \(rows, classes\)"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_geometry_gets_one_error_everywhere_before_any_launch(
    compiled_device, op, tensors, options, message
):
    def refusal(device):
        inputs = [make(device) for make in tensors]
        if op == "cross_entropy":
            inputs[1] = Tensor([0, 1, 2], device=device)
        with (
            runtime_for(compiled_device).recording() as launches,
            pytest.raises(ShapeError, match=f"^{op}: .*{message}") as caught,
        ):
            getattr(minnn, op)(*inputs, **options)
        assert launches == []
        return str(caught.value)

    assert refusal(compiled_device) == refusal("cpu")


def test_a_missing_algorithm_names_those_that_the_device_has(compiled_device):
    has = "it has 'auto', 'direct', 'gemm', 'implicit_gemm'"
    with pytest.raises(ValueError, match=f"no algorithm 'fft'; {has}$"):
        minnn.conv2d(IMAGES(compiled_device), FILTERS(compiled_device), algorithm="fft")
    with pytest.raises(ValueError, match=f"no algorithm 'winograd'; {has}, 'fft', 'fft_tiling'$"):
        minnn.conv2d(IMAGES("cpu"), FILTERS("cpu"), algorithm="winograd")


@pytest.mark.parametrize("poison", [np.inf, np.nan])
@pytest.mark.parametrize("geometry", [{}, {"stride": 2, "dilation": 2}])
def test_a_pixel_that_is_not_finite_reaches_only_the_windows_that_hold_it(device, poison, geometry):
    pixels = np.ones((2, 1, 9, 9))
    pixels[0, 0, 3, 4] = poison
    results = []
    for algorithm in ("direct", "implicit_gemm"):
        x = minnn.Tensor(pixels, device=device, requires_grad=True)
        y = minnn.conv2d(x, minnn.ones(2, 1, 3, 3, device=device), algorithm=algorithm, **geometry)
        grad = np.ones(y.shape)
        grad[1, 0, 1, 1] = poison
        y.backward(minnn.Tensor(grad, device=device))
        results.append([y.to_host().numpy(), x.grad.to_host().numpy()])
    assert np.sum(~np.isfinite(results[0][0])) == (0 if geometry else 18)
    assert np.sum(~np.isfinite(results[0][1])) == 9
    np.testing.assert_equal(results[1], results[0])
