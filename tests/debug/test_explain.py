import importlib
import inspect
import pkgutil
import re
import sys

import pytest

import minnn
from minnn import ops, randomness
from minnn.debug.explain import NAMES

NO_KERNEL = {"reshape", "transpose", "swapaxes", "clone", "to_device"}


def explained(name, capsys):
    assert minnn.explain(name) is None
    return capsys.readouterr().out


@pytest.mark.filterwarnings("error::UserWarning")
def test_every_op_is_shown_from_its_live_source_with_a_formula_and_a_kernel(capsys):
    texts = {name: explained(name, capsys) for name in NAMES}
    for name, text in texts.items():
        formula, _, rest = text.partition("written once for every device")
        assert "Nothing" not in formula, name
        assert f"def {name}(" in rest, name
        assert ("@cuda.jit" in rest) == (name not in NO_KERNEL), name
        assert bool(re.search(r"def \w+\(\s*first\b", rest)) == (name not in NO_KERNEL), name
    everything = "".join(texts.values())
    found = []
    for entry in pkgutil.iter_modules(ops.__path__):
        module = importlib.import_module(f"minnn.ops.{entry.name}")
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__annotations__.get("return") is minnn.ops.Result:
                found.append(name)
                assert inspect.getsource(function).rstrip() in everything, name
    assert len(found) > 40


def test_every_public_function_of_tensors_has_an_explanation():
    takes_tensor = {
        name
        for name in minnn.__all__
        if inspect.isfunction(function := getattr(minnn, name))
        and function.__annotations__.get("return") is minnn.Tensor
        and function.__module__.startswith("minnn.functional")
        and function.__module__ != "minnn.functional.creation"
    }
    assert {"matmul", "conv2d", "mse_loss"} <= takes_tensor - {"multinomial"} <= set(NAMES)


def test_matmul_shows_numpy_the_kernel_and_its_device_functions(capsys):
    text = explained("matmul", capsys)
    for part in ("a[i, k] * b[k, j]", "a @ b", "cuda.syncthreads()", "@cuda.jit(device=True)"):
        assert part in text
    for_jit = text.partition('that "jit" launches')[2].partition("CUDA: ")[0]
    assert "def outer_products(" in for_jit
    assert "def six_rows(" in for_jit


def test_an_elementwise_op_shows_both_generated_kernels_even_under_no_grad(capsys):
    with minnn.no_grad():
        text = explained("sigmoid", capsys)
    assert "math.exp" in text
    assert text.count("def sigmoid_backward_kernel") == 2  # for "jit" and for CUDA


@pytest.mark.parametrize("spelling", ["MaxPool2d", "minnn.max_pool2d", minnn.max_pool2d])
def test_an_op_can_be_named_by_its_layer_or_its_function(spelling, capsys):
    assert explained(spelling, capsys).startswith("max_pool2d")


def test_an_unknown_name_gets_suggestions():
    with pytest.raises(ValueError, match="Did you mean softmax.*The ops are: abs, adadelta, adam"):
        minnn.explain("sofmax")


def test_explaining_leaves_the_random_state_and_the_profiler_alone(capsys):
    before = randomness.get_state(), sys.getprofile()
    explained("dropout", capsys)
    assert (randomness.get_state(), sys.getprofile()) == before


@pytest.mark.parametrize(
    ("name", "formula", "code"),
    [
        ("relu", "y = max(x, 0)", "np.maximum(x, 0)"),
        ("sigmoid", "y = 1 / (1 + exp(-x))", "1 / (1 + np.exp(-x))"),
        ("matmul", "y = a @ b", "return a @ b"),
        ("sgd", "weight = weight - lr * grad", "return weight - lr * grad"),
        ("adam", "lr * m_hat / (sqrt(v_hat) + eps)", "lr * m_hat / (np.sqrt(v_hat) + eps)"),
    ],
)
def test_the_numpy_matches_the_formula_symbol_for_symbol(name, formula, code, capsys):
    stated, _, rest = explained(name, capsys).partition("written once for every device")
    assert formula in stated
    assert code in rest


def test_it_shows_only_the_code_of_the_op_itself(capsys):
    minnn.explain("relu")
    assert "def move" not in capsys.readouterr().out
    minnn.explain("to_device")
    assert "def move" in capsys.readouterr().out
