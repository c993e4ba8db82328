"""`vs-vfi train`, and the code in docs/training.md."""

import shlex
from pathlib import Path

import pytest
import torch
from vapoursynth import core

from support.docs_examples import read_code_blocks
from support.media_files import H264, run_cli, run_ffmpeg
from support.stub_recipe import MixerRecipe
from vs_vfi_models.blend import Blend
from vs_vfi_models.weights import read_record, read_state_dict, shipped_weights


class StubRecipe(MixerRecipe):
    """Replaces CtxSyn's recipe, whose validation takes many seconds."""

    name = "ctxsyn"

    def model(self, weights, device):
        return Blend()


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my-videos").mkdir()
    run_ffmpeg(f"-f lavfi -i testsrc2=s=128x96:d=1 {H264} {{}}", Path("my-videos", "video.mp4"))


@pytest.mark.usefixtures("working_directory")
def test_documented_command_fine_tunes_the_shipped_weights_and_the_python_examples_run(capsys):
    (command,) = read_code_blocks("training.md", "sh")
    arguments = command.replace("--minutes 30", "--steps 2 --size 96 --batch 1 --device cpu").split()[1:]
    assert run_cli(*arguments) == 0
    assert "--model imnet --weights imnet-run/weights.safetensors" in capsys.readouterr().err
    record = read_record("imnet-run/latest.safetensors", "imnet")
    assert (record.recipe["steps"], record.recipe["phased"]) == (2, False)
    assert record.credits == read_record(shipped_weights("imnet"), "imnet").credits
    assert record.scores["generated"] > 25
    tuned = read_state_dict("imnet-run/latest.safetensors", "imnet")
    shipped = read_state_dict(shipped_weights("imnet"), "imnet")
    assert 0 < max(torch.dist(tuned[name], shipped[name].float(), torch.inf) for name in shipped) < 0.02

    namespace = {"clip": core.bs.VideoSource("my-videos/video.mp4", cachemode=0)}
    for code in read_code_blocks("training.md", "python"):
        code = code.replace("size=256, batch=16", "size=32, batch=1")
        exec(code.replace('minutes=30, device="cuda"', "steps=1, validations=0"), namespace)
    assert namespace["smooth"].get_frame(1).props["VFIMethod"] == "imnet"
    assert read_record(namespace["weights_path"], "ctxsyn").recipe["steps"] == 1
    assert "Record(model='imnet'" in capsys.readouterr().out


@pytest.mark.usefixtures("working_directory")
def test_train_passes_its_options_to_the_recipe(monkeypatch):
    monkeypatch.setattr("vs_vfi_models.training.ctxsyn.RECIPE", StubRecipe)
    options = "--from-scratch --steps 1 --batch 3 --validation my-videos --device cpu --recipe-option gradient_limit=2"
    assert run_cli("train", "ctxsyn", "my-videos", *options.split()) == 0
    record = read_record("ctxsyn-run/weights.safetensors", "ctxsyn")
    assert (record.recipe["batch"], record.recipe["gradient_limit"]) == (3, 2)
    assert record.data.startswith("25 frames")  # none is held out


@pytest.fixture
def train_calls(monkeypatch):
    """The recipe and the run of each call of `train`. It, the footage and the pretrained networks are mocked."""
    calls = []
    monkeypatch.setattr("vs_vfi.cli.commands.train.read_shots", lambda _: [])
    monkeypatch.setattr("vs_vfi.cli.commands.train.train", lambda recipe, _shots, run, _: calls.append((recipe, run)))
    monkeypatch.setattr("vs_vfi_models.training.supervision.perceptual.load_lpips", lambda _: None)
    monkeypatch.setattr("vs_vfi_models.training.supervision.teacher.load_teacher", lambda *_: None)
    return calls


@pytest.mark.parametrize("model_name", ["ctxsyn", "imnet"])
def test_documented_recipes_are_accepted_for_the_shipped_weights(train_calls, model_name):
    commands = [code for code in read_code_blocks(f"{model_name}.md", "sh") if code.startswith("vs-vfi train")]
    for command in commands:
        assert run_cli(*shlex.split(command.replace("\\\n", ""))[1:], "--device", "cpu") == 0
    assert commands
    assert [recipe.lpips_weight > 0 for recipe, _ in train_calls] == [True] * len(commands)


def test_train_widens_only_to_the_settings_on_the_command_line(train_calls):
    for option in ("widths=[96,128,128]", "loss=l1"):
        assert run_cli("train", "ctxsyn", "videos", "--device", "cpu", "--recipe-option", option) == 0
    assert [run.widen_to for _, run in train_calls] == [{"widths": [96, 128, 128]}, {}]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("ctxsyn --recipe-option los=l1", "learning_rate"),
        ("ctxsyn --recipe-option loss=l3", "laplacian"),
        ("ctxsyn --recipe-option widths=32", "[32, 64, 64]"),
        ("ctxsyn --recipe-option context=false", "Pass --from-scratch"),
        ("imnet --recipe-option batch=0", "batch=0 is out of range"),
        ("imnet --from-scratch --start-from weights.safetensors", "conflicts with --start-from"),
        ("imnet --recipe-option teacher=none.pkl --recipe-option teacher_weight=1", "no weights file at none.pkl"),
        ("ctxsyn --recipe-option widths=[8,200,200]", "can only widen"),
        ("imnet --device cudax", "is not a device"),
        ("imnet --device cuda:72", "cannot be used"),
        ("rife", "Use imnet or ctxsyn"),
    ],
)
def test_train_rejects_invalid_arguments_before_reading_footage(tmp_path, capsys, arguments, expected_message):
    model_name, *options = arguments.split()
    assert run_cli("train", model_name, tmp_path / "missing", "--device", "cpu", *options) == 1
    assert expected_message in capsys.readouterr().err
