"""The RIFE model: runs a published 4.x checkpoint."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import torch

from vs_vfi_kernels.dsl import ceil_div
from vs_vfi_models.color.rgb import from_rgb, to_rgb
from vs_vfi_models.devices import check_device, working_on
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.model import Model, Span
from vs_vfi_models.motion.letterbox import ActiveArea
from vs_vfi_models.motion.prepared_frame import prepare_frame
from vs_vfi_models.motion.pyramid import Pyramid
from vs_vfi_models.motion.search import MotionField, estimate_motion
from vs_vfi_models.picture import LARGE_FRAME_PIXELS, Picture
from vs_vfi_models.resampling import warp_backward
from vs_vfi_models.rife.checkpoint import get_default_checkpoint, load_ifnet
from vs_vfi_models.rife.network import IFNet, warp_at_taps
from vs_vfi_models.rife.quadratic import apply_offset, compute_quadratic_offset
from vs_vfi_models.tensors import get_inference_dtype, inferring_on
from vs_vfi_models.weights import resolve_weights_path

SCALES = (0.25, 0.5, 1)
PRECISIONS = ("auto", "float32", "float16", "bfloat16")


@dataclass(frozen=True, eq=False)
class EncodedFrame:
    picture: Picture
    pyramid: Pyramid
    rgb: torch.Tensor  # (1, 3 or 4, height, width), unclipped
    encoded: torch.Tensor  # from `IFNet.encode`


@dataclass(frozen=True, kw_only=True)
class Rife(Model[EncodedFrame, MotionField]):
    """Interpolation by RIFE 4.13 to 4.26.

    Args:
        weights: A .pkl or .safetensors checkpoint. The default, 4.26, is downloaded once.
        scale: The relative resolution of flow estimation: 1, 0.5 or 0.25. The default is 1, or 0.5 above 2560x1600.
        precision: The dtype of the layers.
        plain: Render as the original does, with straight trajectories and bilinear warps.
        device: "auto", "cpu", "cuda" or "cuda:N".
    """

    name: ClassVar[str] = "rife"
    curves_paths: ClassVar[bool] = True
    requires_torch: ClassVar[bool] = True

    weights: str | os.PathLike[str] | None = None
    scale: float | None = None
    precision: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    plain: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", resolve_weights_path(self, self.weights))
        if self.scale is not None and self.scale not in SCALES:
            raise InvalidArgumentError(f"Rife: scale={self.scale!r} is not allowed. Use one of {SCALES}, or None.")
        if self.precision not in PRECISIONS:
            raise InvalidArgumentError(f"Rife: precision={self.precision!r} is not allowed. Use one of {PRECISIONS}.")
        if not isinstance(self.plain, bool):
            raise InvalidArgumentError(f"Rife: plain={self.plain!r} is not allowed. Use True or False.")
        check_device(self.device, self.requires_torch)
        self._load_network("cpu")  # an invalid file must fail at script evaluation, not at a frame request

    def prepare(self, picture: Picture) -> EncodedFrame:
        with inferring_on(self.device, "scale") as device:
            rgb = to_rgb(picture, device)
            encoded = self._load_network(device.name).encode(rgb[:3], self._get_downscale_factor(picture))
            cell = 16 if picture.width * picture.height > LARGE_FRAME_PIXELS else 8
            return EncodedFrame(picture, prepare_frame(device, picture, cell).pyramid, rgb[None], encoded)

    def analyse(self, first: EncodedFrame, second: EncodedFrame) -> MotionField:
        """Run block matching only, because every stage of the network depends on `t`."""
        with working_on(self.device, requires_torch=True):
            return estimate_motion(first.pyramid, second.pyramid)

    def render(self, span: Span[EncodedFrame, MotionField], t: float, out: Picture) -> None:
        first, second, t = span.first, span.second, float(t)
        with inferring_on(self.device, "scale") as device:
            network = self._load_network(device.name)
            padded_outputs = network(first.encoded, second.encoded, t, self._get_downscale_factor(out))
            # The unpadded frames are warped, so that no padding reaches the output.
            flow, first_weight = (output[:, :, : out.height, : out.width] for output in padded_outputs)
            if not self.plain and (span.before or span.after):
                motion_span = Span(first.pyramid, second.pyramid, span.pair, span.before, span.after)
                flow, first_weight = apply_offset(flow, first_weight, compute_quadratic_offset(motion_span, t), t)
            warp = warp_at_taps if self.plain else _warp_bicubic
            rgb = warp(second.rgb, flow[:, 2:]).lerp_(warp(first.rgb, flow[:, :2]), first_weight)
            from_rgb(rgb[0], out, device)
        nearest = first if t <= 0.5 else second
        _restore_letterbox(out, nearest.picture, first.pyramid.active_area.union(second.pyramid.active_area))

    def _get_downscale_factor(self, picture: Picture) -> int:
        if self.scale:
            return round(1 / self.scale)
        return 2 if picture.width * picture.height > LARGE_FRAME_PIXELS else 1

    def _load_network(self, device: str) -> IFNet:
        path = get_default_checkpoint() if self.weights is None else Path(self.weights)
        dtype = get_inference_dtype(device) if self.precision == "auto" else getattr(torch, self.precision)
        return load_ifnet(path, device, dtype)


def _warp_bicubic(image: torch.Tensor, flow: torch.Tensor) -> torch.Tensor:
    return warp_backward(image, flow[:, :, None], "bicubic").squeeze(2)


def _restore_letterbox(out: Picture, source: Picture, active_area: ActiveArea) -> None:
    """Copy the color samples outside `active_area` from `source` to `out`."""
    top, left, bottom, right = active_area
    for target, plane in zip(out.planes[: out.format.color_plane_count], source.planes, strict=False):
        step_y, step_x = out.height // target.shape[0], out.width // target.shape[1]
        for rows in (slice(top // step_y), slice(ceil_div(bottom, step_y), None)):
            target[rows] = plane[rows]
        for columns in (slice(left // step_x), slice(ceil_div(right, step_x), None)):
            target[:, columns] = plane[:, columns]
