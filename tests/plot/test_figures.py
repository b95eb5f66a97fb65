import itertools
import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.text import Text

import minnn
from minnn import History, ShapeError, Tensor, nn, plot, randomness

RUN = History([0.9, 0.5], [0.8, 0.6], [0.7, 0.8], [1, 1])
AWKWARD = [f"_$\\frac{{ a rather long\x00name ${number}" for number in range(10)]
PIXELS = np.arange(4 * 9, dtype=np.float32).reshape(4, 1, 3, 3)
SCORES = [[2.0, 0.0], [0.0, 1.0], [5.0, 0.0], [0.0, 3.0]]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def two_class_line(device="cpu"):
    model = nn.Linear(2, 2)
    model.load_state_dict({"weight": [[-1, 0], [1, 0]], "bias": [0, 0]})
    return model.to_device(device)


def test_history_draws_each_list_against_its_epoch():
    losses, accuracy = plot.history(RUN).axes
    assert [line.get_xydata().tolist() for line in (*losses.lines, *accuracy.lines)] == [
        [[1, 0.9], [2, 0.5]],
        [[1, 0.8], [2, 0.6]],
        [[1, 0.7], [2, 0.8]],
    ]


def test_history_of_regression_has_no_accuracy_and_keeps_names_as_they_are():
    (ax,) = plot.history({"_a": History([1.0], [1.0], [None]), "$b$": History([2.0])}).axes
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "_a",
        r"\$b\$",
        "validation",
    ]


@pytest.mark.parametrize(
    ("guesses", "logits"),
    [
        (SCORES, None),
        ([0, 1, 0, 1], None),
        ([0.0, 1.0, 0.0, 1.0], None),
        ([[-2.0], [0.1], [-1], [3]], True),
        ([0.0, 0.1, 0.0, 0.3], True),
        ([0.0, 2.0, 0.0, 5.0], True),
        ([0.1, 0.6, 0.4, 0.9], False),
        ([0.1, 0.6, 0.4, 1.2], False),
    ],
)
def test_confusion_counts_true_classes_in_rows(guesses, logits, device):
    given = (Tensor(each, device=device) for each in (guesses, [0, 0, 1, 0]))
    ax = plot.confusion(*given, logits=logits).axes[0]
    cells = {text.get_position()[::-1]: text.get_text() for text in ax.texts}
    assert cells == {(0, 0): "1", (0, 1): "2", (1, 0): "1"}
    assert ax.get_title() == "1 of 4 correct (25.0%)"


def test_mistakes_come_surest_first(device):
    given = (Tensor(each, device=device) for each in (PIXELS, SCORES, [0, 0, 1, 0]))
    ax = plot.mistakes(*given, classes=["no", "yes"]).axes[0]
    assert texts(ax) == ["no (99%)\ntruly yes", "yes (95%)\ntruly no", "yes (73%)\ntruly no"]
    np.testing.assert_allclose(ax.images[0].get_array(), PIXELS[2, 0] / 35)


def test_mistakes_read_one_output_as_they_are_told():
    given = PIXELS, [0.1, 0.7, 0.8, 0.9], [1, 1, 1, 1]
    assert texts(plot.mistakes(*given, logits=False).axes[0]) == ["0 (90%)\ntruly 1"]
    assert texts(plot.mistakes(*given, logits=True).axes[0]) == []


def test_the_last_layer_or_the_caller_gives_the_boundarys_threshold():
    line = nn.Linear(2, 1)  # 0.1 to 0.9 over the plane, so its values would pass for probabilities
    line.load_state_dict({"weight": [[1, 0]], "bias": [0]})

    def regions(model, **options):
        ax = plot.decision_boundary(model, [[0.2, 0], [0.8, 1]], [0, 1], **options).axes[0]
        return len(np.unique(ax.images[0].get_array()[0], axis=0))

    assert regions(line) == regions(nn.Sequential(line, nn.Sequential(nn.Sigmoid()))) == 1
    assert regions(line, logits=False) == regions(nn.Sequential(line, nn.ReLU()), logits=False) == 2
    with pytest.raises(ValueError, match="logits=True"):
        regions(nn.Sequential(line, nn.ReLU()))
    line.load_state_dict({"weight": [[1, 0]], "bias": [-0.5]})
    assert regions(nn.Sequential(line, nn.Sigmoid())) == 2


def test_no_mistakes_is_said():
    assert plot.mistakes(PIXELS, SCORES, [0, 1, 0, 1]).axes[0].get_title().startswith("no mistakes")


def test_images_take_tensors_as_pictures_and_as_titles(device):
    pictures, labels = Tensor(PIXELS, device=device), Tensor([3, 1, 4, 1], device=device)
    assert texts(plot.images(pictures, labels).axes[0]) == ["3", "1", "4", "1"]
    assert len(plot.images([pictures[0], pictures[1]]).axes[0].images) == 2


@pytest.mark.parametrize(
    ("shape", "count", "tile"),
    [
        ((3, 64), 3, (8, 8)),
        ((3, 5), 1, (3, 5)),
        ((4, 1, 3, 3), 4, (3, 3)),
        ((4, 2, 3, 3), 8, (3, 3)),
    ],
)
def test_weights_are_tiled_on_a_scale_centred_at_zero(shape, count, tile, device):
    weight = minnn.uniform(shape, device=device)
    drawn = plot.weights(weight).axes[0].images
    assert [image.get_array().shape for image in drawn] == [tile] * count
    values = weight.to_host().numpy()
    assert drawn[0].get_clim() == (-values.max(), values.max())
    assert drawn[-1].get_array()[-1, -1] == values.flat[-1]


def test_the_decision_boundary_lies_where_the_model_changes_its_mind(device):
    points = Tensor([[-1.0, 0.0], [3.0, 5.0]], device=device)
    ax = plot.decision_boundary(two_class_line(device), points, [0, 1], resolution=12).axes[0]
    assert np.abs(ax.collections[0].get_paths()[0].vertices[:, 0]).max() < 0.05
    tints = ax.images[0].get_array()
    assert (tints[:, 0] == tints[0, 0]).all()
    assert (tints[0, 0] != tints[0, -1]).any()


def test_layer_statistics_match_a_backward_pass(device):
    model = nn.Sequential(two_class_line(device), nn.ReLU())
    x, y = Tensor([[1.0, 0.0], [2.0, 0.0]], device=device), Tensor([0, 1], device=device)
    spread, zeros, gradients = plot.layer_statistics(model, x, y).axes
    assert model[0].weight.grad is None
    assert spread.lines[0].get_xdata().tolist() == [0, 0.5]
    assert [bar.get_width() for bar in zeros.patches] == [0, 0.5]
    minnn.cross_entropy(model(x), y).backward()
    grads = np.concatenate([p.grad.to_host().numpy().ravel() for p in model.parameters()])
    assert gradients.lines[1].get_xdata()[0] == pytest.approx(np.sqrt(np.mean(grads**2)))


def test_plots_leave_the_model_its_gradients_and_the_random_state_alone():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout())
    x, y = minnn.normal((6, 2)), Tensor([0, 1, 2] * 2)
    minnn.cross_entropy(model(x), y).backward()

    def everything():
        tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters())]
        modes = [layer.training for layer in model]
        return [t.numpy().tolist() for t in tensors], modes, randomness.get_state(), x.grad

    before = everything()
    plot.layer_statistics(model, x, y)
    plot.decision_boundary(model, x, y)
    plot.weights(model)
    assert everything() == before


def test_the_graph_shows_values_and_gradients_after_backward(device):
    x = Tensor(3.0, device=device, requires_grad=True)
    h = x * x
    y = h * h + h
    y.backward()
    ax = plot.graph(y, {"x": x}).axes[0]
    assert texts(ax)[-6:] == ["hadamard", "value 9", "grad  19", "x", "value 3", "grad  114"]
    assert sum(isinstance(patch, FancyArrowPatch) for patch in ax.patches) == 6


def test_the_graph_shows_a_leafs_present_value():
    w = Tensor([1.0, 2.0], requires_grad=True)
    with minnn.no_grad():
        w += 1
    assert "value [2, 3]" in texts(plot.graph(w * 2).axes[0])


def test_a_deep_graph_is_cut_and_its_boxes_keep_apart():
    total = w = Tensor([1.0], requires_grad=True)
    for _ in range(2000):
        total = total + minnn.tanh(w)
    ax = plot.graph(total).axes[0]
    boxes = [patch.get_bbox() for patch in ax.patches if isinstance(patch, Rectangle)]
    assert len(boxes) == 61
    assert any(text.endswith("more above)") for text in texts(ax))
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def blown_up():
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))
    return plot.layer_statistics(model, [[np.inf, 1.0]], [0])


rng = np.random.default_rng(0)
AWKWARD_PLOTS = {
    "one class": lambda: plot.confusion([0, 0], [0, 0]),
    "100 classes": lambda: plot.confusion(rng.random((500, 100)), rng.integers(0, 100, 500)),
    "long class names": lambda: plot.confusion(np.arange(10), np.arange(10), AWKWARD),
    "long run names": lambda: plot.history(dict.fromkeys(AWKWARD, RUN)),
    "long titles": lambda: plot.images(rng.random((10, 3, 4, 9)), AWKWARD),
    "long mistakes": lambda: plot.mistakes(PIXELS, SCORES, [1, 0, 1, 0], classes=AWKWARD),
    "one colour": lambda: plot.images(np.zeros((3, 3))),
    "zero weights": lambda: plot.weights(minnn.zeros(2, 2, 3, 3)),
    "one point": lambda: plot.decision_boundary(two_class_line(), [[1.0, 1.0]], [0]),
    "not finite": blown_up,
    "graph": lambda: plot.graph(nn.Linear(2, 2)([[1.0, 2.0]]).sum()),
}


def drawn_texts(figure):
    """matplotlib keeps labels that it does not draw, so note those that it does."""
    figure.canvas.draw()
    drawn = []
    for text in figure.findobj(Text):
        text.draw = lambda renderer, text=text: drawn.append(text)
    figure.canvas.draw()
    return [text for text in dict.fromkeys(drawn) if text.get_visible() and text.get_text()]


@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", AWKWARD_PLOTS)
def test_no_text_overlaps_or_leaves_the_figure(name):
    figure = AWKWARD_PLOTS[name]()
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in drawn_texts(figure)]
    assert [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
    pairs = itertools.combinations(boxes, 2)
    assert [(a, b) for (a, first), (b, second) in pairs if first.overlaps(second)] == []


def test_plots_fill_parts_of_a_figure_without_opening_another():
    page = Figure(layout="constrained")
    parts = page.subfigures(2, 2).ravel()
    assert plot.history(RUN, parts[0].subplots()) is page
    assert plot.confusion(SCORES, [0, 0, 1, 0], ax=parts[1].subplots()) is page
    assert plot.mistakes(PIXELS, SCORES, [0, 0, 1, 0], parts[2]) is page
    assert plot.weights(nn.Conv2d(1, 2, 3), parts[3]) is page
    assert all(part.axes for part in parts)
    assert not pyplot.get_fignums()


def test_a_figure_stays_open_for_show_until_a_notebook_has_shown_it(monkeypatch):
    figure = plot.history(RUN)
    figure._repr_html_()
    assert pyplot.get_fignums() == [figure.number]
    monkeypatch.setattr(pyplot, "get_backend", lambda: "module://matplotlib_inline.backend_inline")
    figure._repr_html_()
    assert not pyplot.get_fignums()


def test_a_figure_can_be_pickled_like_any_other():
    assert len(pickle.loads(pickle.dumps(plot.history(RUN))).axes) == 2


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: plot.history([0.9, 0.5]), TypeError, "History"),
        (lambda: plot.confusion(SCORES, [0, 1]), ShapeError, "4 rows"),
        (lambda: plot.confusion(SCORES, [0, 1, -1, 0]), ValueError, "class numbers"),
        (lambda: plot.confusion([0], [10**9]), ValueError, "up to 2000 classes"),
        (lambda: plot.confusion(SCORES, [0, 1, 1, 0], ["a"]), ValueError, "only 1 names"),
        (lambda: plot.confusion([[np.nan, 1]], [0]), ValueError, "detect_nan"),
        (lambda: plot.mistakes(PIXELS, [0, 1, 0, 1], [0, 1, 1, 0]), ValueError, "argmax"),
        (lambda: plot.confusion([0.1, 0.9], [0, 1]), ValueError, "logits=True"),
        (lambda: plot.confusion([0.0, 2.0], [0, 1]), ValueError, "logits=True"),
        (lambda: plot.mistakes(PIXELS, [[-1.0]] * 4, [0] * 4), ValueError, "logits=True"),
        (lambda: plot.images(np.ones((2, 5, 3, 3))), ShapeError, r"pass x\[0\]"),
        (lambda: plot.images(PIXELS, ["a"]), ValueError, "4 images but 1 titles"),
        (lambda: plot.weights(nn.ReLU()), ValueError, "no weights"),
        (lambda: plot.decision_boundary(nn.ReLU(), PIXELS, [0] * 4), ShapeError, r"\(N, 2\)"),
        (lambda: plot.graph(Tensor(1.0)), ValueError, "requires_grad=True"),
    ],
)
def test_bad_input_gets_a_sentence_and_opens_no_figure(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert not pyplot.get_fignums()
