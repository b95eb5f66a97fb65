"""Every example, run small. Each asserts its own result, so running it is most of the test."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from safetensors.numpy import load_file

import minnn

pytestmark = pytest.mark.course

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    """Run a script in this process, where kernels stay compiled, and return its variables."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    matplotlib.use("agg")
    yield run
    pyplot.close("all")


@pytest.fixture(params=["cpu", "jit", pytest.param("cuda", marks=pytest.mark.gpu)])
def fast_device(request):
    """For the examples that would keep the simulator busy for long."""
    return request.param


def devices_of(model):
    return {parameter.device for parameter in model.parameters()}


def has_drawing(path):
    with Image.open(path) as picture:
        return np.asarray(picture.convert("L")).std() > 10


def test_every_example_has_a_test_and_a_place_in_the_manual():
    tests = Path(__file__).read_text(encoding="utf-8")
    manual = (EXAMPLES.parent / "docs" / "examples.md").read_text(encoding="utf-8")
    for path in EXAMPLES.glob("*.py"):
        assert f'"{path.name}"' in tests
        assert path.name in manual


def test_the_mlp_learns(example, device):
    assert devices_of(example("mnist_mlp.py", "--small", "--device", device)["model"]) == {device}


@pytest.mark.parametrize("name", ["lenet.py", "autoencoder.py"])
def test_an_image_model_learns_and_draws(example, fast_device, tmp_path, name):
    found = example(name, "--small", "--device", fast_device, "--picture", tmp_path / "a.png")
    assert devices_of(found["model"]) == {fast_device}
    assert has_drawing(tmp_path / "a.png")


def test_only_a_hidden_layer_separates_the_spirals(example, device, tmp_path):
    found = example("spirals.py", "--device", device, "--picture", tmp_path / "a.png")
    assert devices_of(found["model"]) == {device}
    assert has_drawing(tmp_path / "a.png")


def test_a_table_with_text_gaps_and_wild_units_is_classified(example, device, tmp_path):
    generator = np.random.default_rng(0)
    lines = ["Name,Sex,Age,Fare,Ship,Survived"]
    for number in range(300):
        sex, fare = generator.choice(["male", "female"]), generator.uniform(1e6, 2e6)
        age = generator.integers(1, 80) if number % 5 else ""
        survived = "yes" if sex == "female" or fare > 1.8e6 else "no"
        lines.append(f'"Smith, No. {number}",{sex},{age},{fare:.2f},1,{survived}')
    (tmp_path / "a.csv").write_text("\n".join(lines))
    options = "--drop", "Name", "--missing", "fill", "--steps", 200, "--device", device
    found = example("classify_csv.py", tmp_path / "a.csv", "Survived", *options)
    assert devices_of(found["model"]) == {device}
    assert found["accuracy"] > 0.9


def test_a_second_file_without_the_target_gets_predictions(example, tmp_path, capsys):
    lines = ["Id,Survived,Port,Sex,Fare"]
    for number in range(200):
        sex, survived = ("female", "yes") if number % 2 else ("male", "no")
        lines.append(f"{number},{survived},{'CQS'[number % 3]},{sex},{number % 7}")
    train, test, out = (tmp_path / name for name in ("train.csv", "test.csv", "out.csv"))
    train.write_text("\n".join(lines))
    test.write_text("Id,Port,Sex,Fare\n200,S,male,\n201,Q,female,3\n202,S,male,5\n")
    arguments = train, "Survived", "--drop", "Id", "--steps", 100, "--predict", test, "--out", out
    example("classify_csv.py", *arguments)
    with pytest.raises(SystemExit):  # a second run must not replace the file
        example("classify_csv.py", *arguments)
    assert "another name with --out" in capsys.readouterr().err
    assert out.read_text().split() == ["prediction", "no", "yes", "no"]


def test_digits_without_a_header_are_classified(example, tmp_path):
    (x, y), _ = minnn.data.mnist()
    rows = np.column_stack([y[:1000].numpy() + 10, x[:1000].numpy().reshape(1000, -1) * 255])
    np.savetxt(tmp_path / "a.csv", rows, "%.0f", ",")
    found = example("classify_csv.py", tmp_path / "a.csv", 0)
    assert found["classes"].tolist() == list(range(10, 20))
    assert found["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("target", "words"), [("price", "40 different values"), ("cost", "no column 'cost'")]
)
def test_a_target_that_is_no_class_gets_a_message(example, tmp_path, capsys, target, words):
    (tmp_path / "a.csv").write_text("size,price\n" + "".join(f"{n},{n}.5\n" for n in range(40)))
    with pytest.raises(SystemExit):
        example("classify_csv.py", tmp_path / "a.csv", target)
    assert words in capsys.readouterr().err


def test_pytorch_gives_the_same_scores(example, fast_device, torch):
    found = example("to_pytorch.py", "--small", "--device", fast_device)
    assert isinstance(found["twin"], torch.nn.Module)
    assert devices_of(found["model"]) == {fast_device}


def test_the_networks_of_the_table_have_the_published_sizes_and_learn(example, fast_device):
    found = example("lecun_table.py", "--small", "--validation", "--device", fast_device)
    widths = [[len(p) for p in row.build().parameters() if p.ndim > 1] for row in found["ROWS"]]
    assert widths == [[10], [300, 10], [300, 100, 10], [800, 10], [6, 16, 120, 84, 10]]


def test_the_lstm_learns_and_writes(example, fast_device, capsys):
    found = example("lstm.py", "--small", "--device", fast_device)
    assert len(found["written"]) == 201
    assert "".join(found["characters"][found["written"]]) in capsys.readouterr().out


def test_distilgpt2_from_the_hub_and_from_a_folder_agrees_with_pytorch(example):
    """The scores are those of transformers 5.27 on PyTorch, for the five likeliest next tokens."""
    found = example("distilgpt2.py")
    assert found["text"] == "The capital of France is the capital of the French Republic. The"
    scores = example("distilgpt2.py", "--model", found["folder"], "--tokens", 1)["scores"].numpy()
    likeliest = np.argsort(-scores)[:5]
    assert likeliest.tolist() == [262, 1363, 783, 257, 852]
    wanted = [-57.3821, -57.7406, -58.2412, -58.2520, -58.5779]
    np.testing.assert_allclose(scores[likeliest], wanted, atol=1e-3)


def test_two_ranks_equal_one_rank_at_twice_the_batch(tmp_path):
    # MPICH's gforker and shared memory keep the ranks off the network.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = shutil.which("mpiexec.gforker", path=path)
    assert launcher, "needs MPICH: pip install mpi4py mpich"
    environment = os.environ | {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}

    def weights(ranks, batch_size):
        file = tmp_path / f"{ranks}x{batch_size}.safetensors"
        script = [sys.executable, "-m", "mpi4py", EXAMPLES / "data_parallel.py", "--small"]
        command = [launcher, "-n", ranks, *script, "--batch-size", batch_size, "--save", file]
        subprocess.run(list(map(str, command)), env=environment, check=True, timeout=120)
        return np.concatenate([array.ravel() for _, array in sorted(load_file(file).items())])

    two = weights(2, 32)
    np.testing.assert_allclose(two, weights(1, 64), atol=1e-5)
    assert np.abs(two - weights(1, 32)).max() > 1e-2
