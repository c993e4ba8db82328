"""Locates and loads RIFE checkpoints."""

import pickle
import re
from functools import cache
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from vs_vfi_models.errors import InvalidWeightsError, WeightsNotFoundError
from vs_vfi_models.rife.network import IFNet
from vs_vfi_models.weights import check_finite, load_once, prepare_for_inference

REPOSITORY = "Comfy-Org/frame_interpolation"
FILENAME = "frame_interpolation/rife_v4.26.safetensors"
_ERROR_HINT = "Pass the .pkl or .safetensors file of RIFE 4.13 to 4.26, such as flownet_v4.26.pkl."
_READ_ERRORS = (
    safetensors.SafetensorError,
    pickle.UnpicklingError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    ValueError,
)


@cache
def get_default_checkpoint() -> Path:
    """Return the path of RIFE 4.26: a manually installed copy, or the Hugging Face cache's, downloaded if necessary."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    manual_path = Path(constants.HF_HOME) / "vs-vfi" / Path(FILENAME).name
    if manual_path.is_file():
        return manual_path
    if isinstance(cached_path := try_to_load_from_cache(REPOSITORY, FILENAME), str):
        return Path(cached_path)
    try:
        return Path(hf_hub_download(REPOSITORY, FILENAME))
    except Exception as error:  # the errors of the hub, of its HTTP library and of the OS have no common base class
        raise WeightsNotFoundError(
            f"rife: the weights could not be downloaded ({type(error).__name__}). Fetch "
            f"https://huggingface.co/{REPOSITORY}/resolve/main/{FILENAME} and put it at {manual_path}, "
            "or pass Rife(weights=path)."
        ) from error


def load_ifnet(path: Path, device: str, dtype: torch.dtype) -> IFNet:
    """Return the checkpoint's network for `device` and `dtype`. It is cached and shared: do not modify it."""
    if not path.is_file():
        raise WeightsNotFoundError(f"rife: there is no weights file at {path}. {_ERROR_HINT}")
    return load_once(path, ("rife", device, dtype), lambda: prepare_for_inference(_read_network(path, dtype), device))


def _read_network(path: Path, dtype: torch.dtype) -> IFNet:
    try:
        if path.suffix.lower() == ".safetensors":
            state_dict = safetensors.torch.load(path.read_bytes())
        else:
            state_dict = torch.load(path, map_location="cpu", weights_only=True)
    except _READ_ERRORS as error:
        raise InvalidWeightsError(
            f"rife: {path} is truncated, unreadable, or holds more than weights. {_ERROR_HINT}"
        ) from error
    try:
        network = IFNet({_normalize_key(key): tensor.detach().float() for key, tensor in state_dict.items()})
        encoded = network.encode(torch.zeros(3, 1, 1))
        network(encoded, encoded, 0.5)  # raises if the layers' shapes are inconsistent
    except (AttributeError, LookupError, RuntimeError, TypeError) as error:
        raise InvalidWeightsError(f"rife: {path} holds an unsupported network ({error!r}). {_ERROR_HINT}") from error
    network.to(dtype)
    remedy = 'Download the file again, or use precision="float32" if only float16 overflows.'
    check_finite(network.state_dict(), f"rife: {path}", remedy)
    return network


def _normalize_key(key: str) -> str:
    """Map both the original "module.block0" and ComfyUI's "blocks.0" to "block0"."""
    return re.sub(r"^(module\.|flownet\.)*", "", key).replace("blocks.", "block")
