"""Each spelling in docs/pytorch.md, run in PyTorch and in minnn."""

import ast
import importlib
import inspect
import re
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest
from op_table import assert_close

import minnn
from minnn import declarations
from minnn.spellings import advice, functional, functions, layers, making

PAGE = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text(encoding="utf-8")
PART = PAGE.partition("## The spellings")[2].partition("\n## ")[0]
START = re.search(r"```python\n(.*?)```", PART, re.DOTALL)[1]


def spellings(text):
    return re.findall(r"`([^`]+)`", "".join(re.findall(r"(?m)^\|.*", text)))


SPELLINGS = spellings(PART)
RANDOM = spellings(PART.partition("### Random values")[2].partition("###")[0])


class SameWeights:
    """Stands for ``nn``, and gives each new layer weights that both libraries agree on."""

    def __init__(self, library):
        self.library = library

    def __getattr__(self, name):
        member = getattr(self.library.nn, name)
        if name not in ("Linear", "Embedding", "Conv2d", "ConvTranspose2d"):
            return member

        def make(*arguments, **options):
            layer, rng = member(*arguments, **options), np.random.default_rng(0)
            shapes = {key: tuple(x.shape) for key, x in layer.state_dict().items()}
            tensor = self.library.tensor
            layer.load_state_dict({key: tensor(rng.normal(size=n)) for key, n in shapes.items()})
            return layer

        return make


def leaves(value, path):
    """The tensors and plain values in a result, each under the path that leads to it."""
    if isinstance(value, Mapping):
        return {p: x for key in value for p, x in leaves(value[key], f"{path}[{key}]").items()}
    if isinstance(value, tuple | list) or type(value).__name__ == "Extremes":
        return leaves(dict(enumerate(value)), path)
    return {path: value}


def outcome(library, spelling):
    """The result of a spelling, all that it could have written, and all the gradients."""
    names = {"torch": library, "nn": SameWeights(library), "F": library.nn.functional, "np": np}
    names |= {"OrderedDict": OrderedDict} | vars(library.utils.data)
    exec(START, names)
    tree = ast.parse(spelling)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(ast.unparse(tree), names)
    found = leaves(eval(ast.unparse(last), names), "result")
    terms = [x.reshape(-1) for x in found.values() if getattr(x, "requires_grad", False)]
    if terms:
        sum((x * library.arange(1, len(x) + 1)).sum() for x in terms).backward()
    found |= {name: names[name] for name in ("x", "y", "z")}
    found |= leaves(names["model"].state_dict(), "model")
    return found | {f"{name}.grad": names[name].grad for name in ("x", "y", "images", "w")}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_means_what_it_means_in_pytorch(torch, spelling, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    got, wanted = outcome(minnn, spelling), outcome(torch, spelling)
    assert got.keys() == wanted.keys()
    for name, twin in wanted.items():
        if not torch.is_tensor(twin):
            assert not minnn.is_tensor(got[name]), name
            assert got[name] == twin, name
            continue
        values = twin.detach().numpy()
        assert (got[name].shape, got[name].dtype) == (values.shape, values.dtype), name
        assert got[name].requires_grad == twin.requires_grad, name
        if spelling not in RANDOM:  # a batch norm of two rows leaves little of its gradient
            assert_close(got[name], values, terms=100 * ("model" in spelling))


def attached(owner):
    source = inspect.getsource(owner)
    return {
        name
        for name, value in vars(owner).items()
        if not name.startswith("_")
        and not isinstance(value, advice.Instead)
        and not re.search(rf"(?m)^    (def {name}\(|{name} =)", source)
    }


def test_the_table_has_every_name_that_the_layer_adds():
    added = {*functions.__all__, *making.__all__, *functional.__all__, *layers.CALLING}
    added |= attached(minnn.Tensor) | attached(minnn.nn.Layer)
    used = set(re.findall(r"\.(\w+)", " ".join(SPELLINGS)))
    assert added - used - set(minnn.__all__) == set()


@pytest.mark.parametrize("owner", [minnn.Tensor, minnn.nn.Layer])
def test_editors_are_told_of_exactly_the_attached_methods(owner):
    source = inspect.getsource(getattr(declarations, f"{owner.__name__}Spellings"))
    assert set(re.findall(r"(?m)(?:^ {8}|(?<== ))([a-z]\w*)(?:: | =)", source)) == attached(owner)


@pytest.mark.parametrize(
    "spelling",
    [
        "nn.Conv2d(2, 2, 1, groups=2)",
        "nn.MaxPool2d(2, ceil_mode=True)",
        "nn.BatchNorm1d(2, affine=False)",
        "nn.MSELoss(reduction='most')(x, y)",
        "nn.CrossEntropyLoss(None, False)",
        "nn.ModuleList([model])(x)",
        "nn.Upsample(scale_factor=2, mode='bilinear')(images)",
        "torch.optim.Adam([w], amsgrad=True)",
        "torch.optim.SGD([{'params': [w], 'dampening': 0.5}], 0.1)",
        "torch.optim.SGD([{'params': [w]}, {'params': model.parameters()}], 0.1)",
        "F.cross_entropy(x, labels - 100)",
        "x.sum(dim=0, axis=1)",
        "x.to(memory_format=1)",
        "x.gather(1, -labels[:, None])",
        "x.var(False)",
        "z.scatter(1, labels[:, None])",
        "x.sum(dtype=torch.float64)",
        "nn.LayerNorm(3, dtype=torch.float64)",
        "DataLoader(z, shuffle=True, sampler=[0])",
        "x.add_(1)",
        "z[0].add_(1)",
        "z.data.zero_()",
        "F.relu(z.view(-1), inplace=True)",
        "w.data.t().contiguous().zero_()",
        "w.data[:1].expand(2, 3).zero_()",
        "w.data = w.data.double()",
        "old = w.data; w.data.mul_(2); old.add_(1)",
        "torch.save({'epoch': 1}, 'model.pt')",
    ],
)
def test_what_cannot_be_honoured_is_refused(spelling):
    with pytest.raises((TypeError, ValueError, RuntimeError, IndexError)):
        outcome(minnn, spelling)


def test_a_generator_has_numbers_of_its_own():
    def draws(generator):
        return [minnn.randn(3, generator=generator).tolist() for _ in range(2)]

    first, after = draws(minnn.Generator().manual_seed(5)), minnn.randn(3).tolist()
    assert first[0] != first[1]
    assert draws(minnn.Generator().manual_seed(5)) == first
    minnn.manual_seed(0)
    assert minnn.randn(3).tolist() == after


def test_a_shuffling_loader_gives_each_row_once_in_a_new_order(device):
    data = minnn.utils.data
    loader = data.DataLoader(data.TensorDataset(minnn.arange(9, device=device)), 4, shuffle=True)
    first, second = ([n for (rows,) in loader for n in rows.tolist()] for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(9))


def test_a_sampler_draws_as_many_as_it_is_asked_for():
    sampler = minnn.utils.data.RandomSampler
    assert sorted(sampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    drawn = list(sampler(range(50), replacement=True))
    assert len(drawn) == 50 > len(set(drawn)) > 20


def test_pytorchs_modules_can_be_imported():
    module = importlib.import_module
    assert module("minnn.backends.cudnn") is minnn.backends.cudnn
    assert module("minnn.nn.parameter").Parameter is minnn.nn.Parameter
    assert module("minnn.utils.data.dataloader").DataLoader is minnn.utils.data.DataLoader


def test_to_moves_a_model_with_its_buffers(kernel_device):
    model = minnn.nn.Linear(2, 2)
    model.register_buffer("mask", minnn.ones(2), persistent=False)
    model.to(minnn.device(kernel_device))
    assert model.mask.device.type == next(model.parameters()).device == kernel_device
    assert model.mask.to(kernel_device) is model.mask
    model.load_state_dict(minnn.nn.Linear(2, 2).state_dict())


def test_multinomial_draws_in_proportion_and_without_replacement():
    drawn = minnn.multinomial([1.0, 0.0, 3.0], 4000, replacement=True).numpy()
    np.testing.assert_allclose(np.bincount(drawn) / 4000, [0.25, 0, 0.75], atol=0.02)
    assert sorted(minnn.multinomial([9.0, 0.0, 1.0], 2).tolist()) == [0, 2]
    with pytest.raises(ValueError, match="softmax"):
        minnn.multinomial([-1.0, 2.0], 1)
