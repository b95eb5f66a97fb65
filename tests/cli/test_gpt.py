import math
import re

import pytest
from safetensors.numpy import load_file

import minnn
from minnn.cli import gpt, main, train_text
from minnn.cli.runs import load_model
from minnn.training.loop import Trainer

SENTENCE = "Zoë's naïve 猫 sat.\n"
TRAIN = ["train", "--model", "gpt", "--device", "cpu", "--batch-size", "4"]


@pytest.fixture(scope="module", autouse=True)
def small():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpt, "BLOCKS", 1)
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory, small):
    folder = tmp_path_factory.mktemp("gpt")
    (folder / "cat.txt").write_text(SENTENCE * 80, encoding="utf-8")
    assert main([*TRAIN, "--data", str(folder / "cat.txt"), "--out", str(folder / "run")]) == 0
    return folder / "run"


def test_a_run_on_the_plays_prints_a_sample_and_its_loss(cli):
    status, (first, *sample, last), _ = cli(*TRAIN, "--limit", 5000, "--epochs", 1)
    assert status == 0
    assert first.startswith("gpt on cpu: 4,500 training and 500 test characters, --epochs 1")
    assert len("\n".join(sample)) >= 300
    assert float(re.fullmatch(r"test loss (\d\.\d{3})", last)[1]) < 3.3  # untrained, it is 4.1


@pytest.mark.parametrize(("model", "wanted"), [("gpt", "jit"), ("lenet", "jit"), ("mlp", "cpu")])
def test_the_long_runs_take_jit_by_default_and_say_so(cli, monkeypatch, model, wanted):
    def stop(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "epoch", stop)
    assert (
        cli("train", "--model", model, "--limit", 1000).out[0].startswith(f"{model} on {wanted}:")
    )


def test_the_last_tenth_is_never_trained_on(cli, tmp_path):
    (tmp_path / "a.txt").write_text("ab" * 900 + "cd" * 100)
    last = cli(*TRAIN, "--data", tmp_path / "a.txt", "--epochs", 1).out[-1]
    assert float(last.split()[-1]) > math.log(4)


def test_a_position_never_sees_a_later_one():
    model, tokens = gpt.GPT(9), minnn.Tensor([[1, 2, 3, 4], [1, 2, 3, 8]])
    first, second = minnn.predict(model, tokens).numpy()
    assert (abs(first - second).max(axis=1) > 1e-5).tolist() == [False, False, False, True]


def test_predict_continues_a_prompt_of_any_length(cli, run):
    prompt = SENTENCE * 4 + "Zoe\u0308's"  # as a Mac may spell it
    status, lines, _ = cli("predict", run, prompt, "--length", 32, "--temperature", "1e-300")
    assert (status, lines) == (0, [SENTENCE.strip()] * 6)


def test_a_seed_fixes_what_is_written(cli, run):
    options = "--length", 20, "--temperature", 5, "--seed"
    first, again, other = (cli("predict", run, "Z", *options, seed).out for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["Zq!"], "never had '!q'"), ([""], "prompt is empty"), (["Z", "--show"], "for pictures")],
)
def test_a_bad_prompt_gets_one_line(refusal, run, arguments, cause):
    assert cause in refusal("predict", run, *arguments)


def test_a_file_from_windows_is_the_same_text(run, tmp_path):
    (tmp_path / "a.txt").write_text(SENTENCE * 80, encoding="utf-8-sig", newline="\r\n")
    assert train_text._read(str(tmp_path / "a.txt"), None) == SENTENCE * 80
    assert load_model(run)[1]["vocabulary"] == "".join(sorted(set(SENTENCE)))


def test_a_sample_cannot_steer_the_terminal(cli, tmp_path):
    (tmp_path / "a.txt").write_text("\x1b[2J" * 300)
    printed = "".join(cli(*TRAIN, "--data", tmp_path / "a.txt", "--epochs", 1).out)
    assert ("\x1b" in printed, r"\x1b" in printed) == (False, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no file"),
        (b"short", "gave 5"),
        (b"a" * 2000, "two kinds"),
        (b"ab" * 3000, "gave more"),
        ((SENTENCE * 80).encode("utf-16"), "UTF-8"),
        (("cat\n" * 500).encode("utf-16-le"), "UTF-8"),
    ],
    ids=["missing", "short", "one kind", "long", "UTF-16", "UTF-16 unmarked"],
)
def test_a_text_that_will_not_do_gets_one_line(refusal, tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(train_text, "MOST", 5000)
    if content:
        (tmp_path / "a.txt").write_bytes(content)
    assert cause in refusal(*TRAIN, "--data", tmp_path / "a.txt")


def test_a_rate_that_is_too_high_is_named(refusal):
    assert "lower --lr" in refusal(*TRAIN, "--limit", 1000, "--epochs", 1, "--lr", "1e4")


def test_a_stopped_run_resumes_to_the_same_weights(cli, refusal, run, tmp_path, monkeypatch):
    epoch, text = Trainer.epoch, run.parent / "cat.txt"

    def stopping(trainer, number, *arguments, **options):
        if number == 3:
            raise KeyboardInterrupt
        epoch(trainer, number, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "epoch", stopping)
        assert "--resume" in refusal(*TRAIN, "--data", text, "--out", tmp_path)
    (tmp_path / "b.txt").write_text((SENTENCE * 80).replace("猫", "犬"), encoding="utf-8")
    other = "--data", tmp_path / "b.txt"
    assert "not the text" in refusal("train", "--out", tmp_path, "--resume", *other)
    assert cli("train", "--out", tmp_path, "--resume").out[0].startswith("resuming after epoch 2")
    whole, parts = (load_file(folder / "model.safetensors") for folder in (run, tmp_path))
    assert all((whole[name] == parts[name]).all() for name in whole)
