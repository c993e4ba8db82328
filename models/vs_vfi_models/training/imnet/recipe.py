"""The training recipe of IM-Net."""

from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vs_vfi_kernels.motion.candidate_features import MERGED
from vs_vfi_models.blocks import Blocks
from vs_vfi_models.errors import InvalidArgumentError
from vs_vfi_models.imnet import IMNet
from vs_vfi_models.imnet.decoding import Prediction, decode_logits, to_warp_field
from vs_vfi_models.imnet.inputs import NetworkInputs, compute_network_inputs
from vs_vfi_models.imnet.model import build_network
from vs_vfi_models.imnet.network import IMNetNetwork
from vs_vfi_models.picture import Format, Picture
from vs_vfi_models.tensors import create_autocast
from vs_vfi_models.training.example import Example, RgbFrame
from vs_vfi_models.training.imnet import losses as imnet_losses
from vs_vfi_models.training.imnet.candidate_errors import compute_candidate_errors
from vs_vfi_models.training.imnet.differentiable_renderer import render_obmc
from vs_vfi_models.training.imnet.symmetry import mirror_field, mirror_inputs, reverse_field, reverse_inputs
from vs_vfi_models.training.muon import ADAMW_BETAS, create_muon_with_adamw
from vs_vfi_models.training.recipe import Batch, Features, Mix, Progress
from vs_vfi_models.training.supervision import teacher as flow_teacher
from vs_vfi_models.training.supervision.perceptual import PerceptualRecipe
from vs_vfi_models.training.widening import is_wider
from vs_vfi_models.weights import Settings

_TRANSLATION_PHASE_END = 0.02  # until this progress, half of the examples are pure translations
_SEPARABLE_PHASE_END = 0.1  # until this progress, the loss shifts from the separable filters to OBMC
_CELL_FEATURE_NAMES = *NetworkInputs._fields, "errors"


@dataclass(frozen=True)
class IMNetRecipe(PerceptualRecipe[IMNetNetwork]):
    """Each example is used twice: whole with 8-pixel cells, and its central half-size crop with 4-pixel cells."""

    name: ClassVar[str] = "imnet"

    size: int = 256  # in smaller crops, the coarse pyramid levels and the global motion are unrepresentative
    batch: int = 3
    widths: tuple[int, ...] = (32, 48, 64)
    use_search: bool = True
    classify: bool = True
    learning_rate: float = 2e-3
    muon: bool = True
    phased: bool = True
    real: float = 0.65  # the fraction of examples from real footage
    # The weights of the loss terms, relative to the OBMC reconstruction loss.
    choice: float = 0.3  # candidate selection
    entropy: float = 0.02  # a decaying bonus that keeps the selection from collapsing to the merged trajectory
    separable: float = 0.05
    warp: float = 0.05
    variation: float = 0.02
    symmetry: float = 0.1
    _: KW_ONLY
    teacher: str = ""  # the path of a RIFE checkpoint
    teacher_weight: float = 0.0
    reset_offsets: bool = False  # fine-tuning reinitializes the offset classifier

    def __post_init__(self) -> None:
        super().__post_init__()
        # Below 96, a strided convolution gets a 1x1 map, for which oneDNN computes a wrong bfloat16 gradient.
        if self.size < 96 or self.size % 8:
            raise InvalidArgumentError(f"imnet: size={self.size} is invalid. Use a multiple of 8 that is at least 96.")
        self._check_non_negative("teacher_weight")
        flow_teacher.check_teacher_fields(self.name, self.teacher, self.teacher_weight)

    def can_widen(self, name: str, initial_value: Any, value: Any) -> bool:
        return name == "widths" and is_wider(value, initial_value)

    def load_pretrained_networks(self) -> None:
        super().load_pretrained_networks()
        if self.teacher:
            flow_teacher.load_teacher(self.teacher, torch.device("cpu"))

    def settings(self) -> Settings:
        return {"widths": list(self.widths), "use_search": self.use_search, "classify": self.classify}

    def network(self, settings: Settings) -> IMNetNetwork:
        return build_network(settings)

    def optimiser(self, network: IMNetNetwork) -> list[torch.optim.Optimizer]:
        if not self.muon:
            return [torch.optim.AdamW(network.parameters(), self.learning_rate, ADAMW_BETAS, fused=True)]
        # Input and output layers use AdamW.
        excluded = {network.heads.weight, network.shortcut.weight, network.siamese.weight, *network.merge.parameters()}
        hidden_weights: set[Tensor] = {weight for weight in network.parameters() if weight.ndim == 4}
        return create_muon_with_adamw(network, hidden_weights - excluded, self.learning_rate, weight_decay=0.05)

    def model(self, weights: Path, device: str) -> IMNet:
        return IMNet(weights=weights, device=device)

    def for_fine_tuning(self) -> Self:
        return replace(self, phased=False)

    def prepare_fine_tuning(self, network: IMNetNetwork) -> None:
        if self.reset_offsets:
            network.reset_offset_head()

    def mix(self, progress: float) -> Mix:
        return Mix(0, 0.5, 0.5) if self.phased and progress < _TRANSLATION_PHASE_END else Mix(self.real, 1 - self.real)

    def features(self, example: Example) -> Features:
        first, second, target = (_extract_luma(frame) for frame in (example.first, example.second, example.truth))
        before, after = (None if frame is None else _extract_luma(frame) for frame in (example.before, example.after))
        lumas = [first, second, target, before, after]
        center = slice(self.size // 4, self.size // 4 + self.size // 2)
        coarse = _compute_cell_features(lumas, 8, example.t)
        fine = _compute_cell_features([None if luma is None else luma[center, center] for luma in lumas], 4, example.t)
        features: Features = {"lumas": np.stack([first, second, target]), "t": np.array(example.t, np.float32)}
        for name, *pair in zip(_CELL_FEATURE_NAMES, coarse, fine, strict=True):
            # float16 lacks subpixel precision for long vectors, and underflows for small errors.
            features[name] = np.stack(pair, dtype=np.float32 if name in ("candidates", "errors") else np.float16)
        return features

    def losses(self, network: IMNetNetwork, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        batch_size = len(batch["t"])
        # (batch, 2, ...) becomes (2 * batch, ...): all coarse examples, then all fine ones.
        *input_tensors, errors = (batch[name].transpose(0, 1).flatten(0, 1).float() for name in _CELL_FEATURE_NAMES)
        inputs = NetworkInputs(*input_tensors)
        t = batch["t"].repeat(2).view(-1, 1, 1, 1)
        prediction, features, asymmetry = self._predict(network, inputs, t)

        lumas = batch["lumas"].contiguous().float() / 255
        center = self._crop_center(lumas)
        first, second, target = torch.cat([functional.avg_pool2d(lumas, 2), center]).unbind(1)
        rendered, perceptual, cell_errors = [], [], []
        for scale_index, (frames, cell) in enumerate(((lumas, 8), (center, 4))):
            batch_slice = slice(scale_index * batch_size, (scale_index + 1) * batch_size)
            field = to_warp_field(Prediction(*(values[batch_slice] for values in prediction)), t[batch_slice], cell)
            frame0, frame1, ground_truth = frames.unbind(1)
            frame = render_obmc(frame0, frame1, field, cell)
            rendered.append(imnet_losses.reconstruction_loss(frame, ground_truth))
            if self.teacher:
                cell_errors.append(functional.avg_pool2d((frame.detach() - ground_truth).abs()[:, None], cell))
            if self.lpips_weight:
                perceptual.append(self.compute_lpips_loss(frame[:, None], ground_truth[:, None]))

        ramp = torch.as_tensor(progress / _SEPARABLE_PHASE_END).clamp(max=1) if self.phased else 1.0
        obmc_weight = 0.05 + 0.45 * ramp  # of each scale
        losses = {
            "rendered": (rendered[0] + rendered[1]) * obmc_weight,
            "choice": imnet_losses.candidate_selection_loss(errors, prediction) * self.choice,
        }
        if perceptual:
            losses["lpips"] = (perceptual[0] + perceptual[1]) * obmc_weight
        if self.teacher:
            velocity, teacher_error = self._compute_teacher_labels(lumas, batch["t"])
            distances = imnet_losses.compute_candidate_distance(inputs.candidates, prediction, velocity)
            confidence = flow_teacher.compute_teacher_confidence(teacher_error, torch.cat(cell_errors))
            losses["teacher"] = (
                flow_teacher.compute_distillation_loss(distances[:, None], confidence) * self.teacher_weight
            )
        if self.entropy:
            probabilities = prediction.candidate_probabilities
            entropy = -(probabilities * (probabilities + 1e-6).log()).sum(-1).mean()
            losses["entropy"] = entropy * (-self.entropy * self.choice * (1 - progress))
        if self.separable:
            filtered = imnet_losses.render_separable(first, second, prediction, t)
            error = imnet_losses.reconstruction_loss(filtered, imnet_losses.unfold_cells(target))
            losses["separable"] = error * (0.9 + (self.separable - 0.9) * ramp)
        if self.warp:
            residual = prediction.vector + prediction.offset - inputs.candidates[..., MERGED]
            error = imnet_losses.warp_loss(features, residual, prediction.blend_weight.detach(), t)
            losses["warp"] = error * (self.warp * ramp)
        if self.variation:
            losses["variation"] = imnet_losses.variation_loss(prediction) * (self.variation * ramp)
        if asymmetry is not None:
            losses["symmetry"] = asymmetry * (self.symmetry * ramp)
        return losses

    def _crop_center(self, planes: Tensor) -> Tensor:
        return planes[..., self.size // 4 :, self.size // 4 :][..., : self.size // 2, : self.size // 2]

    def _compute_teacher_labels(self, lumas: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        """Return the teacher's velocity in samples, (2 * batch, rows, columns, 2), and its error on each cell.

        `lumas` is (batch, 3, size, size): first, second and target. The coarse examples come first.
        """
        first, second, target = lumas.split(1, 1)
        output = flow_teacher.run_teacher(self.teacher, first.expand(-1, 3, -1, -1), second.expand(-1, 3, -1, -1), t)
        planes = torch.cat([output.to_second - output.to_first, (output.image.mean(1, True) - target).abs()], 1)
        coarse, fine = functional.avg_pool2d(planes, 8), functional.avg_pool2d(self._crop_center(planes), 4)
        # A sample of a coarse example is 2 pixels.
        velocity = torch.cat([coarse[:, :2] / 2, fine[:, :2]]).permute(0, 2, 3, 1)
        return velocity, torch.cat([coarse[:, 2:], fine[:, 2:]])

    def _predict(
        self, network: IMNetNetwork, inputs: NetworkInputs[Tensor], t: Tensor
    ) -> tuple[Prediction, list[tuple[Tensor, Tensor]], Tensor | None]:
        """Return the prediction, the image features and the symmetry loss, from one forward pass.

        The batch is extended with flipped and reversed copies of a sixteenth of its examples.
        """
        batch_size, subset_size = len(t), max(len(t) // 16, 1)
        if self.symmetry:
            subset = NetworkInputs(*(values[:subset_size] for values in inputs))
            variants = inputs, mirror_inputs(subset), reverse_inputs(subset), mirror_inputs(reverse_inputs(subset))
            inputs = NetworkInputs(*map(torch.cat, zip(*variants, strict=True)))
            t = torch.cat([t, t[:subset_size], 1 - t[:subset_size], 1 - t[:subset_size]])
        with create_autocast(t.device):
            features = network.extract_features(inputs.pictures)
            logits = network(inputs.features, features)
        predictions = decode_logits(logits, inputs, t, network.classify)
        asymmetry = None
        if self.symmetry:
            fields = to_warp_field(predictions, t, 4)
            flipped, time_reversed, both = fields[batch_size:].chunk(3)
            restored = torch.cat(
                [mirror_field(flipped), reverse_field(time_reversed), reverse_field(mirror_field(both))]
            )
            asymmetry = imnet_losses.symmetry_loss(fields[:subset_size].repeat(3, 1, 1, 1), restored)
        prediction = Prediction(*(values[:batch_size] for values in predictions))
        return prediction, [(first[:batch_size], second[:batch_size]) for first, second in features], asymmetry


def _extract_luma(frame: RgbFrame) -> NDArray[np.uint8]:
    red, green, blue = frame.astype(np.uint16)
    luma: NDArray[np.uint8] = ((54 * red + 183 * green + 19 * blue + 128) >> 8).astype(np.uint8)
    return luma


def _compute_cell_features(lumas: list[NDArray[np.uint8] | None], cell: int, t: float) -> tuple[NDArray[Any], ...]:
    """Return the arrays of `_CELL_FEATURE_NAMES`. `lumas` is first, second, target, before and after."""
    first, second, target, before, after = (
        None if luma is None else Picture((luma,), Format("gray")) for luma in lumas
    )
    assert first and second and target  # noqa: PT018
    model, t = Blocks(cell=cell, device="cpu"), float(t)
    span = model.create_span(first, second, before, after)
    inputs = compute_network_inputs(span, t)
    return *inputs, compute_candidate_errors(span.first, span.second, model.prepare(target), inputs, t)
