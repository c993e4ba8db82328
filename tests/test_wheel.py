"""The wheel contains every module and data file of the three packages."""

from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


def test_wheel_is_pure_python_and_contains_modules_weights_and_entry_point(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    assert wheel.endswith("-py3-none-any.whl")
    packages = ROOT / "vs_vfi", ROOT / "models" / "vs_vfi_models", ROOT / "kernels" / "vs_vfi_kernels"
    modules = {path.relative_to(package.parent).as_posix() for package in packages for path in package.rglob("*.py")}
    weights = {
        f"vs_vfi_models/{model}/{name}.safetensors" for model in ("imnet", "ctxsyn") for name in ("weights", "fidelity")
    }
    with ZipFile(wheel) as archive:
        assert modules | weights <= set(archive.namelist())
        (entry_points,) = (name for name in archive.namelist() if name.endswith("entry_points.txt"))
        assert "vs-vfi = vs_vfi.cli:main" in archive.read(entry_points).decode()
