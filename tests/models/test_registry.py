import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from typing import ClassVar

import pytest

from vs_vfi import Blend, Blocks, Hold
from vs_vfi_models import errors
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.registry import MODELS, ModelEntry, create_model, get_model_entry
from vs_vfi_models.weights import shipped_weights


@dataclass(frozen=True, kw_only=True)
class CustomModel(Blend):
    name: ClassVar[str] = "custom"


def test_registry_imports_no_heavy_dependency():
    code = "import sys, vs_vfi_models.registry as r; r.get_model_entry('ctxsyn'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "vs_vfi_models.registry" in modules
    assert not {"numpy", "numba", "torch"} & set(modules)


@pytest.mark.parametrize("entry", MODELS.values(), ids=list(MODELS))
def test_entry_agrees_with_the_class_the_recipe_and_the_shipped_weights(entry):
    model_class = entry.load_class()
    assert (model_class.name, model_class.__name__) == (entry.name, entry.class_name)
    assert entry.is_trainable == bool(find_spec(f"vs_vfi_models.training.{entry.name}"))
    assert entry.requires_download == (model_class.requires_torch and not shipped_weights(entry.name).is_file())


def test_get_model_entry_accepts_instances_and_gives_a_custom_model_the_defaults():
    assert get_model_entry(Hold()) is MODELS["hold"]
    assert get_model_entry(CustomModel()) == ModelEntry("custom", "CustomModel")


def test_create_model_applies_settings_to_a_name_or_a_copy_of_an_instance():
    model = create_model("blocks", cell=8)
    assert model == Blocks(cell=8)
    assert create_model(model) is model
    assert create_model(model, fallback=0) == Blocks(cell=8, fallback=0)


@pytest.mark.parametrize("spec", ["Blocks", None, ["blocks"], Blocks])
def test_create_model_rejects_an_unknown_spec_and_lists_the_models(spec):
    with pytest.raises(InvalidArgumentError, match=r"not a model\. Use one of blocks, imnet, ctxsyn, rife, blend"):
        create_model(spec)


@pytest.mark.parametrize("spec", ["blend", Blend()])
@pytest.mark.parametrize("setting", ["cell", "name", "spec"])
def test_create_model_rejects_an_unknown_setting_and_lists_the_settings(spec, setting):
    with pytest.raises(InvalidArgumentError, match=f"blend has no setting {setting}. It has device"):
        create_model(spec, **{setting: 8})


@pytest.mark.parametrize(
    ("error_type", "builtin_type"),
    [
        (errors.InvalidArgumentError, ValueError),
        (errors.DeviceError, ValueError),
        (errors.DeviceMemoryError, MemoryError),
        (errors.InvalidWeightsError, ValueError),
        (errors.WeightsNotFoundError, FileNotFoundError),
        (errors.FileWriteError, OSError),
    ],
)
def test_error_type_is_caught_as_its_builtin_type_with_its_message(error_type, builtin_type):
    with pytest.raises(builtin_type, match=r"^the cause$") as caught:
        raise error_type("the cause")
    assert isinstance(caught.value, errors.VFIError)
