"""Weights files: safetensors, with a provenance record in the metadata."""

import json
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, cast

import safetensors
import safetensors.torch
import torch

from vs_vfi_models.atomic_write import atomic_write
from vs_vfi_models.errors import InvalidArgumentError, InvalidWeightsError, WeightsNotFoundError
from vs_vfi_models.weights_migration import WEIGHTS_FORMAT_VERSION, migrate_state_dict

type Settings = dict[str, Any]
"""JSON values, so a stored tuple is read as a list."""

type StateDict = Mapping[str, torch.Tensor]

_METADATA_KEY = "vs-vfi"


@dataclass(frozen=True)
class Record:
    """The metadata of a weights file. The field names are stored keys."""

    model: str
    settings: Settings = field(default_factory=dict)  # the arguments that build the network
    recipe: Settings = field(default_factory=dict)  # the training hyperparameters
    data: str = ""  # a description of the training set
    credits: str = ""
    scores: dict[str, float] = field(default_factory=dict)  # validation PSNR in dB


def shipped_weights(model: str, fidelity: bool = False) -> Path:
    """Return the path of `model`'s installed weights: those trained with LPIPS, or with `fidelity` those for PSNR."""
    return Path(__file__).parent / model / ("fidelity.safetensors" if fidelity else "weights.safetensors")


def check_fidelity(model: object, fidelity: object, weights: object) -> None:
    """Raise InvalidArgumentError unless `fidelity` is a bool, and False where the user supplies `weights`."""
    name = type(model).__name__
    if not isinstance(fidelity, bool):
        raise InvalidArgumentError(f"{name}: fidelity={fidelity!r} is not allowed. Use True or False.")
    if fidelity and weights is not None:
        raise InvalidArgumentError(f"{name}: fidelity=True and weights={weights} both select weights. Remove one.")


def resolve_weights_path(model: object, weights: object) -> Path | None:
    """Return `weights` as an absolute path, because vspipe changes the working directory after evaluating a script."""
    if not isinstance(weights, str | os.PathLike | None):
        raise InvalidArgumentError(
            f"{type(model).__name__}: weights={weights!r} is not a path. Pass a file's path, or None."
        )
    return None if weights is None else Path(weights).expanduser().absolute()


def save_weights(path: Path, state_dict: StateDict, record: Record) -> None:
    """Write a weights file atomically, in the current format version. Each tensor keeps its dtype."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state_dict.items()}
    metadata = {_METADATA_KEY: json.dumps({"version": WEIGHTS_FORMAT_VERSION, **asdict(record)}, default=str)}
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(safetensors.torch.save(tensors, metadata))


def read_record(path: str | os.PathLike[str], model: str) -> Record:
    """Return the record of a weights file. Raise WeightsNotFoundError or InvalidWeightsError unless it is `model`'s."""
    return _read_metadata(path, model)[0]


def read_state_dict(path: str | os.PathLike[str], model: str) -> StateDict:
    """Return the tensors of a weights file of any format version, under the current keys. Raises as `read_record`."""
    _, version = _read_metadata(path, model)
    return migrate_state_dict(safetensors.torch.load(Path(path).read_bytes()), model, version)


def _read_metadata(path: str | os.PathLike[str], model: str) -> tuple[Record, int]:
    """Return the record and the format version."""
    _check_exists(path, model)
    remedy = _format_remedy(model)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise InvalidWeightsError(
            f"{model}: {path} is truncated, or not a safetensors file ({error}). {remedy}"
        ) from error
    try:
        stored = json.loads(metadata[_METADATA_KEY])
        if (version := stored["version"]) > WEIGHTS_FORMAT_VERSION:
            raise InvalidWeightsError(
                f"{model}: {path} has format version {version}, from a later release. Upgrade vs-vfi."
            )
        record = Record(**{entry.name: stored[entry.name] for entry in fields(Record)})
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InvalidWeightsError(f"{model}: {path} holds another program's weights. {remedy}") from error
    if record.model != model:
        raise InvalidWeightsError(f"{model}: {path} holds weights for {record.model}. {remedy}")
    return record, version


def _check_exists(path: str | os.PathLike[str], model: str) -> None:
    if not Path(path).is_file():
        raise WeightsNotFoundError(f"{model}: there is no weights file at {path}. {_format_remedy(model)}")


def _format_remedy(model: str) -> str:
    return f"Pass a file written by `vs-vfi train {model}`, or omit weights= to use the shipped weights."


def read_network[Network: torch.nn.Module](path: Path, model: str, build: Callable[[Settings], Network]) -> Network:
    """Return a new network on the CPU: `build(record.settings)`, with the file's tensors loaded."""
    record, state_dict = read_record(path, model), read_state_dict(path, model)
    try:
        network = build(record.settings)
        network.load_state_dict(state_dict)
    except (KeyError, TypeError, RuntimeError) as error:
        raise InvalidWeightsError(
            f"{model}: the weights in {path} do not fit this release's network: {error}"
        ) from error
    remedy = f"Copy the file again, or pass another that `vs-vfi train {model}` wrote."
    check_finite(network.state_dict(), f"{model}: {path}", remedy)
    return network


def download_state_dict(repository: str) -> dict[str, torch.Tensor]:
    """Return the tensors of `model.safetensors` in a Hugging Face `repository`, from the cache if it is there."""
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download(repository, "model.safetensors")
    except OSError as error:
        raise WeightsNotFoundError(
            f"{repository} could not be downloaded from Hugging Face ({error}). Run `hf download {repository} "
            "model.safetensors` on a machine with network access, and set HF_HUB_CACHE to a copy of its cache."
        ) from error
    state_dict = safetensors.torch.load_file(path)
    check_finite(state_dict, path, "Delete the file, so that it is downloaded again.")
    return state_dict


def check_finite(state_dict: StateDict, source: str, remedy: str) -> None:
    """Raise InvalidWeightsError if a tensor holds NaN or infinity. `source` starts the message, and `remedy` ends it.

    Pass the tensors in the dtype that they will run in: a finite float32 value can overflow float16.
    """
    for name, tensor in state_dict.items():
        if not tensor.isfinite().all():
            raise InvalidWeightsError(
                f"{source} has non-finite weights: {name} holds NaN or infinity as {tensor.dtype}. {remedy}"
            )


def load_network[Network: torch.nn.Module](
    path: str | os.PathLike[str], model: str, build: Callable[[Settings], Network], device: str | torch.device
) -> Network:
    """Return the file's network on `device`, ready for inference. It is cached and shared: do not modify it."""
    _check_exists(path, model)
    return load_once(
        Path(path), (model, str(device)), lambda: prepare_for_inference(read_network(Path(path), model, build), device)
    )


def prepare_for_inference[Network: torch.nn.Module](network: Network, device: str | torch.device) -> Network:
    """Move `network` to `device`, in evaluation mode and without gradients."""
    network = move_to_device(network, device).eval().requires_grad_(False)
    if torch.device(device).type == "cuda":
        torch.cuda.synchronize(device)  # other streams will read the weights
    return network


def move_to_device[Network: torch.nn.Module](network: Network, device: str | torch.device) -> Network:
    """Move `network` to `device` in place, in the channels-last memory format."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


_cache: dict[tuple[Path, object], tuple[object, object]] = {}  # (path, variant): (file signature, value)
_cache_lock = threading.Lock()


def load_once[Value](path: Path, variant: object, load: Callable[[], Value]) -> Value:
    """Return `load()`, cached by `path` and `variant` until the file's inode, modification time or size changes."""
    status = path.stat()
    key, signature = (path.resolve(), variant), (status.st_ino, status.st_mtime_ns, status.st_size)
    with _cache_lock:
        if key not in _cache or _cache[key][0] != signature:
            _cache[key] = signature, load()
        return cast(Value, _cache[key][1])
