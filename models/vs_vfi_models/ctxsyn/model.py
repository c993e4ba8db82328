"""The CtxSyn model: flow is estimated once for each pair, and trajectories and synthesis run for each output frame."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from vs_vfi_kernels.backends.device import Device
from vs_vfi_kernels.image.planes import PAD
from vs_vfi_kernels.motion.block_matching import CELL_SIZE
from vs_vfi_models.color.rgb import from_rgb, to_rgb
from vs_vfi_models.ctxsyn.concurrency import limit_concurrency
from vs_vfi_models.ctxsyn.modules.flow import FlowField
from vs_vfi_models.ctxsyn.modules.normalization import compute_joint_moments
from vs_vfi_models.ctxsyn.modules.synthesis import SynthesisInput
from vs_vfi_models.ctxsyn.network import CtxSynNetwork, compute_frame_times
from vs_vfi_models.ctxsyn.ops.optimized import OptimizedOps
from vs_vfi_models.ctxsyn.priors import motion_priors, static_mask
from vs_vfi_models.devices import check_device, resolve_device
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.model import Model, Span
from vs_vfi_models.motion.pyramid import Pyramid, build_pyramid
from vs_vfi_models.picture import LARGE_FRAME_PIXELS, Picture
from vs_vfi_models.tensors import allocate_large_tensor, as_array, get_inference_dtype, inferring_on
from vs_vfi_models.weights import check_fidelity, load_network, resolve_weights_path, shipped_weights

_DOWNSCALE_FACTORS = {1: 1, 0.5: 2, 0.25: 4}  # by `scale`
_MAX_FULL_SCALE_PIXELS, _MAX_HALF_SCALE_PIXELS = 1280 * 800, 5120 * 3200
_MIN_TILE_SIZE = 64
_CPU_TILE_SIZE = 320  # malloc maps the tensors of a larger tile from the system on every allocation
_GPU_TILE_SIZE = 2048


@dataclass(frozen=True, eq=False)
class CtxSynFrame:
    pixels: Tensor | Picture  # (3 or 4, height, width) RGB; a large frame on the CPU stays unconverted, to save memory
    pyramid: Pyramid
    is_large: bool


@dataclass(frozen=True, eq=False)
class PairAnalysis:
    motion: motion_priors.TwoScaleMotion
    overlays: static_mask.OverlayMasks
    region: motion_priors.Region
    moments: Tensor  # (1, 2), from `compute_joint_moments`
    flow: FlowField


@dataclass(frozen=True, kw_only=True)
class CtxSyn(Model[CtxSynFrame, PairAnalysis]):
    """Interpolation by dense optical flow and a synthesis network.

    Args:
        weights: A file from `vs-vfi train ctxsyn`. The default is the shipped file.
        fidelity: Use the shipped weights that are trained for PSNR, whose output is softer.
        device: "auto", "cpu", "cuda" or "cuda:N".
        tile: The tile size in pixels, at least 64. A smaller one needs less memory.
        scale: The relative resolution of the flow: 1, 0.5 or 0.25. Frames are always warped at full resolution.
    """

    name: ClassVar[str] = "ctxsyn"
    requires_torch: ClassVar[bool] = True
    curves_paths: ClassVar[bool] = True

    weights: str | os.PathLike[str] | None = None
    fidelity: bool = False
    device: str = "auto"
    tile: int | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        if self.tile is not None and (type(self.tile) is not int or self.tile < _MIN_TILE_SIZE):
            raise InvalidArgumentError(
                f"CtxSyn: tile={self.tile!r} is not allowed. Use an integer of at least {_MIN_TILE_SIZE}, or None."
            )
        if self.scale not in (None, *_DOWNSCALE_FACTORS):
            raise InvalidArgumentError(f"CtxSyn: scale={self.scale!r} is not allowed. Use 1, 0.5 or 0.25, or None.")
        check_device(self.device, self.requires_torch)
        object.__setattr__(self, "weights", resolve_weights_path(self, self.weights))
        check_fidelity(self, self.fidelity, self.weights)
        self._load_network("cpu")  # an invalid file must fail at script evaluation, not at a frame request

    def prepare(self, picture: Picture) -> CtxSynFrame:
        pixel_count = picture.height * picture.width
        cell, is_large = CELL_SIZE * self._get_downscale_factor(pixel_count), pixel_count > LARGE_FRAME_PIXELS
        with self._step_scope(is_large) as device:
            rgb = _to_finite_rgb(picture, device)
            padded = F.pad(rgb[:3], (PAD,) * 4, "replicate")
            if not picture.format.is_float:
                padded.clamp_(0, 1).mul_(picture.format.peak)
            pixels = picture if is_large and not rgb.is_cuda else rgb
            return CtxSynFrame(pixels, build_pyramid(picture, cell, device, as_array(padded)), is_large)

    def analyse(self, first: CtxSynFrame, second: CtxSynFrame) -> PairAnalysis:
        with self._step_scope(first.is_large) as device:
            frames = _stack_frames(first, second, device)
            region = motion_priors.Region.from_pyramids(first.pyramid, second.pyramid)
            motion = motion_priors.search_two_scales(first.pyramid, second.pyramid)
            overlays = static_mask.detect_overlay_masks(frames, first.pyramid, second.pyramid, motion[0])
            frames = region.downsample(region.crop(frames[:, :3]))
            moments = compute_joint_moments(frames)
            proposals = motion_priors.compute_flow_proposals(first.pyramid, second.pyramid, motion, region)
            flow, _ = self._load_network(device.name).flow(self._create_ops(device), frames, moments, proposals)
            return PairAnalysis(motion, overlays, region, moments, flow)

    def render(self, span: Span[CtxSynFrame, PairAnalysis], t: float, out: Picture) -> None:
        t, analysis, region = float(t), span.pair, span.pair.region
        motion_span = motion_priors.map_span(span, lambda frame: frame.pyramid, lambda pair: pair.motion)
        overlay_span = motion_priors.map_span(span, lambda _: None, lambda pair: pair.overlays)
        with self._step_scope(span.first.is_large) as device:
            network, ops = self._load_network(device.name), self._create_ops(device)
            times = compute_frame_times(analysis.moments.new_full((1,), t))
            accelerations, block_vectors = motion_priors.compute_motion_priors(motion_span, t, region)
            trajectories = network.compute_trajectories(ops, analysis.flow, accelerations, block_vectors, times)
            frames = _stack_frames(span.first, span.second, device)
            pair = SynthesisInput(region.crop(frames).contiguous(), analysis.moments, region.downscale_factor)
            trajectories, _ = network.refine_trajectories(pair, region, trajectories, times)
            (synthesized,) = network.synthesis(ops, network.context, pair, trajectories, times)
            mask = static_mask.compute_motion_mask(pair.frames, trajectories.vectors, region.downscale_factor)
            mask = mask * ~region.crop(static_mask.compute_overlay_mask(overlay_span))
            rgb = frames[0].lerp_(frames[1], t)  # the letterbox, overlays and static areas keep this cross-fade
            region.crop(rgb).lerp_(synthesized[0, :, : mask.shape[0], : mask.shape[1]], mask)
            from_rgb(rgb, out, device)

    def _load_network(self, device: str) -> CtxSynNetwork:
        return load_network(
            self.weights or shipped_weights(self.name, self.fidelity),
            self.name,
            lambda settings: CtxSynNetwork.from_config(settings).to(get_inference_dtype(device)),
            device,
        )

    @contextmanager
    def _step_scope(self, is_large: bool) -> Iterator[Device]:
        device_name = resolve_device(self.device, self.requires_torch).name
        with limit_concurrency(device_name, is_large), inferring_on(self.device, "tile") as device:
            yield device

    def _create_ops(self, device: Device) -> OptimizedOps:
        return OptimizedOps(device, self.tile or (_CPU_TILE_SIZE if device.name == "cpu" else _GPU_TILE_SIZE))

    def _get_downscale_factor(self, pixel_count: int) -> int:
        if self.scale:
            return _DOWNSCALE_FACTORS[self.scale]
        if pixel_count <= _MAX_FULL_SCALE_PIXELS:
            return 1
        factor = 2
        while pixel_count > _MAX_HALF_SCALE_PIXELS * (factor // 2) ** 2:
            factor *= 2
        return factor


def _to_finite_rgb(picture: Picture, device: Device) -> Tensor:
    rgb = to_rgb(picture, device)
    # One non-finite sample would propagate to the whole frame through the normalization.
    return rgb.nan_to_num_(0, 1, 0) if picture.format.is_float else rgb


def _stack_frames(first: CtxSynFrame, second: CtxSynFrame, device: Device) -> Tensor:
    """Return a new (2, channels, height, width) RGB tensor."""
    images = [
        pixels if isinstance(pixels, Tensor) else _to_finite_rgb(pixels, device)
        for pixels in (first.pixels, second.pixels)
    ]
    return torch.stack(images, out=allocate_large_tensor((2, *images[0].shape), torch.float32, images[0].device))
