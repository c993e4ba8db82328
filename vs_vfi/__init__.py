"""Frame interpolation for VapourSynth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vs_vfi_models.registry import MODELS

if TYPE_CHECKING:
    from vs_vfi.debug import debug_view
    from vs_vfi.plan import load_plan
    from vs_vfi.verbs import interpolate, repair, retime
    from vs_vfi_models.blend import Blend
    from vs_vfi_models.blocks import Blocks
    from vs_vfi_models.ctxsyn import CtxSyn
    from vs_vfi_models.hold import Hold
    from vs_vfi_models.imnet import IMNet
    from vs_vfi_models.rife import Rife

__all__ = [
    "Blend",
    "Blocks",
    "CtxSyn",
    "Hold",
    "IMNet",
    "Rife",
    "debug_view",
    "interpolate",
    "load_plan",
    "repair",
    "retime",
]

_MODULE_BY_NAME = {
    "interpolate": "verbs",
    "retime": "verbs",
    "repair": "verbs",
    "load_plan": "plan",
    "debug_view": "debug",
}


def __getattr__(name: str) -> Any:
    """Import `name` lazily: the networks import torch, and `vs-vfi --help` must not import even Numba."""
    if name not in __all__:
        raise AttributeError(f"module 'vs_vfi' has no attribute {name!r}")
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"vs_vfi.{_MODULE_BY_NAME[name]}"), name)
    return next(entry for entry in MODELS.values() if entry.class_name == name).load_class()


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
