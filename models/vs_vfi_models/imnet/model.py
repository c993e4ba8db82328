"""The IM-Net model: a network selects among block matching candidates, and OBMC renders the result."""

import os
from dataclasses import dataclass
from typing import ClassVar

import torch

from vs_vfi_models.imnet.decoding import decode_logits, to_warp_field
from vs_vfi_models.imnet.inputs import NetworkInputs, compute_network_inputs
from vs_vfi_models.imnet.network import IMNetNetwork
from vs_vfi_models.model import Span
from vs_vfi_models.motion.block_model import BlockModel
from vs_vfi_models.motion.overlays import MotionWithOverlays
from vs_vfi_models.motion.prepared_frame import PreparedFrame
from vs_vfi_models.picture import Picture
from vs_vfi_models.tensors import as_array, as_tensor, create_autocast, inferring_on
from vs_vfi_models.weights import Settings, check_fidelity, load_network, resolve_weights_path, shipped_weights


@dataclass(frozen=True, kw_only=True)
class IMNet(BlockModel):
    """Interpolation by learned block motion.

    Args:
        cell: The block size in pixels. The default depends on the frame size.
        device: "auto", "cpu", "cuda" or "cuda:N".
        weights: A file from `vs-vfi train imnet`. The default is the shipped file.
        fidelity: Use the shipped weights that are trained for PSNR, whose output is softer.
    """

    name: ClassVar[str] = "imnet"
    requires_torch: ClassVar[bool] = True

    weights: str | os.PathLike[str] | None = None
    fidelity: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "weights", resolve_weights_path(self, self.weights))
        check_fidelity(self, self.fidelity, self.weights)
        self._load_network("cpu")  # an invalid file must fail at script evaluation, not at a frame request

    def render(self, span: Span[PreparedFrame, MotionWithOverlays], t: float, out: Picture) -> None:
        t = float(t)
        with inferring_on(self.device) as device:
            network = self._load_network(device.name)
            inputs = NetworkInputs(*(as_tensor(array)[None] for array in compute_network_inputs(span, t)))
            times = torch.full((1, 1, 1, 1), t, device=device.name)
            with create_autocast(times.device):
                logits = network(inputs.features, network.extract_features(inputs.pictures))
            field = to_warp_field(decode_logits(logits, inputs, times, network.classify), times, span.pair.cell)
            self.render_warp_field(span, as_array(field[0]), t, out)

    def _load_network(self, device: str) -> IMNetNetwork:
        return load_network(self.weights or shipped_weights(self.name, self.fidelity), self.name, build_network, device)


def build_network(settings: Settings) -> IMNetNetwork:
    return IMNetNetwork(**settings)
