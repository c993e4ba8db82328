"""Saving and loading weights files. tests/test_stored_formats.py opens real files of earlier format versions."""

import json
import math

import pytest
import safetensors.torch
import torch

from support.stub_recipe import build_mixer
from vs_vfi_models.errors import InvalidWeightsError, WeightsNotFoundError
from vs_vfi_models.registry import create_model
from vs_vfi_models.weights import Record, load_network, read_record, read_state_dict, save_weights, shipped_weights

RECORD = Record("mixer", {"kernel": 3}, {"steps": 9}, "some shots", "Zoë", {"real": 31.5})


@pytest.fixture
def path(tmp_path):
    save_weights(tmp_path / "weights.safetensors", build_mixer(RECORD.settings).state_dict(), RECORD)
    return tmp_path / "weights.safetensors"


def test_save_weights_stores_the_record_in_format_version_2(path):
    assert read_record(path, "mixer") == RECORD
    with safetensors.safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["vs-vfi"])["version"] == 2


def test_read_state_dict_does_not_rename_the_keys_of_a_current_file(path):
    save_weights(path, {"estimate.weight": torch.ones(1)}, Record("imnet"))
    assert list(read_state_dict(path, "imnet")) == ["estimate.weight"]


def test_load_network_caches_until_the_file_changes(path):
    network = load_network(path, "mixer", build_mixer, "cpu")
    assert load_network(str(path), "mixer", build_mixer, torch.device("cpu")) is network
    save_weights(path, {name: torch.ones_like(value).half() for name, value in network.state_dict().items()}, RECORD)
    assert load_network(path, "mixer", build_mixer, "cpu").weight.sum() == 3 * 6 * 9


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e6])
@pytest.mark.parametrize("name", ["weight", "bias"])
def test_load_network_rejects_a_value_that_is_not_finite_in_the_network_dtype(path, name, value):
    state_dict = build_mixer(RECORD.settings).state_dict()
    state_dict[name].view(-1)[-1] = value
    save_weights(path, state_dict, RECORD)
    with pytest.raises(InvalidWeightsError, match=rf"weights\.safetensors has non-finite weights: {name} .*float16"):
        load_network(path, "mixer", lambda settings: build_mixer(settings).half(), "cpu")


@pytest.mark.parametrize("model", ["imnet", "ctxsyn"])
def test_model_rejects_nan_weights_on_construction(path, model):
    state_dict = read_state_dict(shipped_weights(model), model)
    state_dict[max(state_dict)].view(-1)[0] = math.nan
    save_weights(path, state_dict, read_record(shipped_weights(model), model))
    with pytest.raises(InvalidWeightsError, match=f"non-finite weights: {max(state_dict)}"):
        create_model(model, weights=path)


def test_load_network_reports_a_missing_file(tmp_path):
    with pytest.raises(WeightsNotFoundError, match=r"no weights file at .*missing\.safetensors"):
        load_network(tmp_path / "missing.safetensors", "mixer", build_mixer, "cpu")


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-4]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: torch.save({}, path), "not a safetensors file"),
        (lambda path: safetensors.torch.save_file({"a": torch.ones(1)}, path), "another program"),
        (lambda path: save_weights(path, {}, Record("ctxsyn")), "weights for ctxsyn"),
        (lambda path: save_weights(path, {}, RECORD), "do not fit"),
        (lambda path: safetensors.torch.save_file({}, path, {"vs-vfi": '{"version": 3}'}), "later release"),
    ],
)
def test_load_network_names_an_invalid_file_and_the_cause(path, corrupt, message):
    corrupt(path)
    with pytest.raises(InvalidWeightsError, match=message) as caught:
        load_network(path, "mixer", build_mixer, "cpu")
    assert str(path) in str(caught.value)
