"""Imports run one way, in the order of `LAYERS`. Heavy dependencies load only when they are needed."""

import ast
import subprocess
import sys
from collections import Counter
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = (ROOT / "vs_vfi", ROOT / "models" / "vs_vfi_models", ROOT / "kernels" / "vs_vfi_kernels")
MAX_MODULE_COUNT = 14  # in one directory
# The children of each package, highest layer first. Names in one string share a layer.
LAYERS = {
    "vs_vfi": ["cli", "debug", "plan", "verbs", "pipeline", "nodes", "clip", "timing", "arguments"],
    "vs_vfi.cli": [
        "app", "commands", "options", "output", "streams", "input", "prefetch side_data", "containers ffmpeg",
        "console signals frame_samples",
    ],
    "vs_vfi_models": [
        "training", "lpips", "registry", "ctxsyn imnet rife", "blocks blend hold", "detection", "motion", "color",
        "weights tensors resampling", "weights_migration atomic_write", "devices", "model",
        "picture metrics errors",
    ],
    "vs_vfi_models.ctxsyn": ["model", "network concurrency", "priors", "modules", "ops"],
    "vs_vfi_models.training": [
        "ctxsyn imnet", "supervision", "loop", "run trainer checkpoint validation progress muon widening",
        "cuda_graph data", "recipe", "scenes", "videos", "footage example",
    ],
    "vs_vfi_kernels": ["flow", "motion", "image", "backends", "kernel", "dsl"],
}  # fmt: skip
DOCUMENTED_NAMES = {
    "vs_vfi": "interpolate retime repair load_plan debug_view Blocks IMNet CtxSyn Rife Blend Hold",
    "vs_vfi.verbs": "speed_ramp",
    "vs_vfi_models.devices": "working_on",
    "vs_vfi_models.model": "Model Span",
    "vs_vfi_models.picture": "Picture",
    "vs_vfi_models.tensors": "inferring_on",
    "vs_vfi_models.weights": "Record read_record shipped_weights",
    "vs_vfi_models.training.ctxsyn": "RECIPE",
    "vs_vfi_models.training.footage": "split_shots",
    "vs_vfi_models.training.imnet": "RECIPE",
    "vs_vfi_models.training.loop": "Run train",
    "vs_vfi_models.training.recipe": "Recipe",
    "vs_vfi_models.training.scenes": "Scene",
    "vs_vfi_models.training.videos": "read_shots",
}


@cache
def collect_imports():
    """Return the qualified names that each module imports, including the imports inside functions."""
    imports = {}
    for package in PACKAGES:
        for path in package.rglob("*.py"):
            parts = path.relative_to(package.parent).with_suffix("").parts
            names = imports[".".join(parts).removesuffix(".__init__")] = set()
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    names.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    origin = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                    names.update(f"{origin}.{alias.name}" for alias in node.names)
    return imports


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


def find_importers(package):
    return {module for module, names in collect_imports().items() if any(is_within(name, package) for name in names)}


def get_layer_index(name, package):
    """Return the index in `LAYERS[package]` of the layer that contains `name`, or None."""
    layers = [layer.split() for layer in LAYERS[package]]
    child = name.removeprefix(f"{package}.").partition(".")[0] if is_within(name, package) else None
    return next((index for index, children in enumerate(layers) if child in children), None)


@pytest.mark.parametrize("package", LAYERS)
def test_layers_list_every_child_of_the_package(package):
    modules = [module for module in collect_imports() if module.startswith(f"{package}.")]
    children = {module.removeprefix(f"{package}.").partition(".")[0] for module in modules}
    assert children == set(" ".join(LAYERS[package]).split())


@pytest.mark.parametrize("package", LAYERS)
def test_layer_imports_nothing_from_a_higher_layer(package):
    edges = {
        (module, name): (source_index, target_index)
        for module, names in collect_imports().items()
        if (source_index := get_layer_index(module, package)) is not None
        for name in names
        if (target_index := get_layer_index(name, package)) is not None
    }
    assert edges
    assert [edge for edge, (source_index, target_index) in edges.items() if target_index < source_index] == []


@pytest.mark.parametrize(
    ("package", "allowed_importers"),
    [
        ("vs_vfi", ["vs_vfi"]),
        ("vapoursynth", ["vs_vfi"]),
        ("vs_vfi_models", ["vs_vfi", "vs_vfi_models"]),
        ("vs_vfi_models.training", ["vs_vfi.cli", "vs_vfi_models.training"]),
    ],
)
def test_package_is_imported_only_by_allowed_packages(package, allowed_importers):
    importers = find_importers(package)
    assert importers
    assert {name for name in importers if not any(is_within(name, allowed) for allowed in allowed_importers)} == set()


def test_no_directory_exceeds_the_module_limit():
    roots = (*PACKAGES, ROOT / "benchmarks", ROOT / "tests")
    counts = Counter(path.parent for root in roots for path in root.rglob("*.py") if path.stem != "__init__")
    assert {directory: count for directory, count in counts.items() if count > MAX_MODULE_COUNT} == {}


@pytest.mark.parametrize(("module", "names"), DOCUMENTED_NAMES.items())
def test_documented_names_are_importable(module, names):
    assert [name for name in names.split() if not hasattr(import_module(module), name)] == []


def get_loaded_modules(code, *arguments):
    report = "\nimport sys; print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", code + report, *arguments]
    process = subprocess.run(command, check=True, capture_output=True, text=True)
    return set(process.stderr.split())


def test_help_imports_no_heavy_dependency():
    loaded = get_loaded_modules("import vs_vfi.cli; assert vs_vfi.cli.run_command(['--help']) == 0")
    assert "vs_vfi" in loaded
    assert not loaded & {"torch", "numba", "numpy", "av", "vapoursynth"}


def test_blocks_runs_without_torch(tmp_path):
    arguments = (ROOT / "examples" / "sample.mp4", tmp_path / "out.y4m", "--end", "0.2", "--device", "cpu")
    loaded = get_loaded_modules("import sys, vs_vfi.cli; assert vs_vfi.cli.run_command(sys.argv[1:]) == 0", *arguments)
    assert "vs_vfi_models.blocks" in loaded
    assert "torch" not in loaded
