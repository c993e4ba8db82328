"""Files of format version 1 open whole. Expected tensors are read from the files without the package's loaders."""

import lzma
import re
import shutil
from fractions import Fraction
from pathlib import Path

import safetensors.torch
import torch
from torch.testing import assert_close
from vapoursynth import core

from support.stub_recipe import make_pan_shots
from vs_vfi import load_plan
from vs_vfi_models.blocks import Blocks
from vs_vfi_models.ctxsyn import CtxSyn
from vs_vfi_models.ctxsyn.network import CtxSynNetwork
from vs_vfi_models.imnet import IMNet
from vs_vfi_models.imnet.model import build_network
from vs_vfi_models.training.checkpoint import load_checkpoint
from vs_vfi_models.training.imnet.recipe import IMNetRecipe
from vs_vfi_models.training.loop import Run, train
from vs_vfi_models.training.trainer import Trainer
from vs_vfi_models.weights import Record, read_network, read_record, read_state_dict

FIXTURES = Path(__file__).parent / "fixtures" / "version_1"
RECIPE = IMNetRecipe(size=96, batch=1, widths=(2, 4))
IMNET_PREFIXES = {
    "from_clues": "cost_projection",
    "from_features": "image_projection",
    "estimate": "head_block",
    r"(decoders.\d).narrow": r"\1.reduce",
}
CTXSYN_PREFIXES = {
    "bend": "acceleration_net",
    "context.project": "context.projection",
    "flow.steps": "flow.stages",
    r"(flow.stages.\d).look": r"\1.feature_projection",
    r"(flow.stages.\d).to_match": r"\1.key_projection",
    "(flow|synthesis).hand_down": r"\1.hidden_projection",
    "synthesis.grid.across": "synthesis.grid.lateral",
    "synthesis.finish(|_stem|_head)": r"synthesis.refinement\1",
}


def assert_tensors_equal(actual, expected):
    """Compare nested mappings of tensors exactly, keys included."""
    assert_close(actual, expected, rtol=0, atol=0, check_dtype=False)


def read_version_1_tensors(path, renamed_prefixes):
    """Return the tensors of `path`, with each key prefix replaced as `renamed_prefixes` lists, in its order."""
    tensors = safetensors.torch.load_file(path)
    for old, new in renamed_prefixes.items():
        assert any(re.match(old, key) for key in tensors)
        tensors = {re.sub(rf"^{old}\.", f"{new}.", key): tensor for key, tensor in tensors.items()}
    return tensors


def test_version_1_imnet_weights_load_every_tensor_and_the_record():
    path = FIXTURES / "imnet.safetensors"
    expected = read_version_1_tensors(path, IMNET_PREFIXES)
    assert_tensors_equal(read_network(path, "imnet", build_network).state_dict(), expected)
    record = read_record(path, "imnet")
    assert record.settings == {"widths": [2, 4], "use_search": True, "classify": True}
    assert (record.recipe["steps"], record.recipe["size"], record.credits, record.scores) == (2, 96, "Zoë", {})
    assert record.data.startswith("28 frames in 2 shots")


def test_version_1_ctxsyn_weights_load_every_tensor_and_the_record(tmp_path):
    path = tmp_path / "ctxsyn.safetensors"
    path.write_bytes(lzma.decompress((FIXTURES / "ctxsyn.safetensors.xz").read_bytes()))
    tensors = read_version_1_tensors(path, CTXSYN_PREFIXES)
    assert_tensors_equal(read_network(path, "ctxsyn", CtxSynNetwork.from_config).state_dict(), tensors)
    settings = {"widths": [2, 3, 4], "context": True}
    expected = Record("ctxsyn", settings, {"steps": 0}, "a periodic pattern", "Zoë", {"real": 12.5})
    assert read_record(CtxSyn(weights=path).weights, "ctxsyn") == expected


def test_version_1_checkpoint_restores_the_weights_the_ema_and_the_optimizer_state():
    (part,) = (FIXTURES / "imnet-run").glob("*.part0")
    trainer = Trainer(RECIPE, RECIPE.network(RECIPE.settings()), torch.device("cpu"))
    trainer.load_state_dict(load_checkpoint(FIXTURES / "imnet-run")["learner"])
    actual, expected = trainer.state_dict(), torch.load(part, weights_only=True)["learner"]
    assert trainer.step_count == 2
    assert_tensors_equal(actual["optimiser"], expected["optimiser"])
    for key in ("network", "average"):  # the weights keys differ between the versions, and their order does not
        assert_tensors_equal(list(actual[key].values()), list(expected[key].values()))


def test_train_resumes_from_a_version_1_checkpoint(tmp_path):
    run_directory = shutil.copytree(FIXTURES / "imnet-run", tmp_path / "run")
    # With another seed, a run that ignored the checkpoint would start from distant weights.
    path = train(RECIPE, make_pan_shots(), Run(run_directory, steps=3, seed=1, validations=0))
    assert read_record(path, "imnet").recipe["steps"] == 3
    assert load_checkpoint(run_directory)["version"] == 2
    resumed, stored = (read_state_dict(file, "imnet") for file in (path, FIXTURES / "imnet.safetensors"))
    assert 0 < max((resumed[name] - stored[name]).abs().max() for name in stored) < 0.02


def test_version_1_generated_plan_loads():
    plan = load_plan(FIXTURES / "scenes.toml")
    assert (plan.frames, plan.factor, plan.model, plan.options) == (72, 2, "blocks", {"cuts": [48]})
    assert (plan.fps, plan.scenes, plan.speed) == (None, {}, None)
    assert len(plan.apply(core.std.BlankClip(length=72))) == 144


def test_version_1_edited_plan_loads_every_key():
    plan = load_plan(FIXTURES / "edited.toml")
    assert plan.model == Blocks(cell=8, fallback=0.25, device="cpu")
    assert plan.options == {"cuts": [48], "sensitivity": 1, "duplicates": 3, "shutter": 90}
    assert plan.scenes == {
        (0, 15): IMNet(weights=FIXTURES / "imnet.safetensors", cell=4),
        (28, 47): CtxSyn(tile=128, scale=0.5),
        (48, 71): "hold",
    }
    assert plan.speed == {(16, 27): Fraction(1, 3), (48, 71): 2}
    clip = plan.apply(core.std.BlankClip(length=72, fpsnum=24))
    assert (clip.fps, len(clip)) == (Fraction(60000, 1001), 210)  # 84 source frame durations: 3.5 s
