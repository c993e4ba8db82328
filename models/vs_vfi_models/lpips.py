"""LPIPS (Zhang et al., 2018) with the VGG-16 backbone: a perceptual distance, for use as a metric or a loss.

The backbone is downloaded from Hugging Face. The linear heads are one file of the `lpips` package, which is never
imported, so its dependencies need not be installed.
"""

import hashlib
import io
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from vs_vfi_models.errors import InvalidArgumentError, InvalidWeightsError, WeightsNotFoundError
from vs_vfi_models.weights import download_state_dict, prepare_for_inference

type BlockWidths = Sequence[Sequence[int]]
"""The output channel count of each convolution, in each block of a VGG network."""

VGG16_REPOSITORY = "timm/vgg16.tv_in1k"
VGG16_BLOCK_WIDTHS = (64,) * 2, (128,) * 2, (256,) * 3, (512,) * 3, (512,) * 3

_IMAGENET_MEAN = 0.485, 0.456, 0.406
_IMAGENET_STD = 0.229, 0.224, 0.225
_HEADS_FILE = "weights/v0.1/vgg.pth"
_HEADS_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"
_INSTALL_COMMAND = "pip install --no-deps lpips==0.1.4"
_EPSILON = 1e-10  # added under the root, so that the gradient of an all-zero feature vector is finite


class VggFeatures(nn.Module):
    """The convolutional blocks of a VGG network, with torchvision's parameter names."""

    mean: Tensor
    std: Tensor

    def __init__(self, block_widths: BlockWidths) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        self._output_indices: set[int] = set()
        input_width = 3
        for widths in block_widths:
            for width in widths:
                layers += [nn.Conv2d(input_width, width, 3, padding=1), nn.ReLU()]
                input_width = width
            self._output_indices.add(len(layers) - 1)
            layers.append(nn.MaxPool2d(2))
        self.features = nn.Sequential(*layers[:-1])
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(_IMAGENET_STD).view(3, 1, 1), persistent=False)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the last ReLU output of each block for `image`, (batch, 3, height, width) RGB in [0, 1]."""
        activations, outputs = (image - self.mean) / self.std, []
        for index, layer in enumerate(self.features):
            activations = layer(activations)
            if index in self._output_indices:
                outputs.append(activations)
        return outputs


class Lpips(nn.Module):
    """The distance between two images: 0 for equal ones, and larger the more different they look."""

    def __init__(self, backbone: VggFeatures, heads: Sequence[Tensor]) -> None:
        """`heads` has one (1, channels, 1, 1) tensor of non-negative channel weights for each block of `backbone`."""
        super().__init__()
        self.backbone = backbone
        self.heads = nn.ParameterList(heads)
        self._min_size = 1 << (len(heads) - 1)  # each block after the first halves the size
        self.requires_grad_(False)

    def extract_features(self, image: Tensor) -> list[Tensor]:
        """Return each block's features for `image`, normalized to unit length along the channel axis."""
        if image.ndim != 4 or image.shape[1] != 3 or min(image.shape[2:]) < self._min_size:
            raise InvalidArgumentError(
                f"LPIPS: image has shape {tuple(image.shape)}. "
                f"Pass (batch, 3, height, width), with height and width of at least {self._min_size}."
            )
        # float32: under autocast, the sum of squares overflows float16.
        blocks = [features.float() for features in self.backbone(image)]
        return [features * (features.square().sum(1, keepdim=True) + _EPSILON).rsqrt() for features in blocks]

    def compute_distance(self, features: Sequence[Tensor], target_features: Sequence[Tensor]) -> Tensor:
        """Return the distance, shape (batch,), between two results of `extract_features`."""
        terms = [
            ((block - target_block).square() * head).sum(1).mean((1, 2))
            for block, target_block, head in zip(features, target_features, self.heads, strict=True)
        ]
        return torch.stack(terms).sum(0)

    def forward(self, image: Tensor, target: Tensor) -> Tensor:
        """Return the distance, shape (batch,), between two (batch, 3, height, width) RGB batches in [0, 1]."""
        return self.compute_distance(self.extract_features(image), self.extract_features(target))


def compute_lpips(image: Tensor, target: Tensor) -> Tensor:
    """Return `Lpips.forward` with the published weights, on the device of `image`. It is differentiable."""
    distance: Tensor = load_lpips(image.device)(image, target)
    return distance


@cache
def load_lpips(device: torch.device) -> Lpips:
    """Return the shared instance with the published weights on `device`."""
    with torch.inference_mode(False):  # weights created in inference mode could not serve a loss later
        heads = read_heads()  # first, so that a missing package is reported before the download
        return prepare_for_inference(Lpips(load_vgg_features(VGG16_REPOSITORY, VGG16_BLOCK_WIDTHS), heads), device)


def load_vgg_features(repository: str, block_widths: BlockWidths) -> VggFeatures:
    """Return the first blocks of the VGG network in the Hugging Face `repository`, frozen and on the CPU."""
    network, state_dict = VggFeatures(block_widths), download_state_dict(repository)
    network.load_state_dict({name: state_dict[name] for name in network.state_dict()})
    return network.requires_grad_(False)


def read_heads() -> list[Tensor]:
    """Return the channel weights of each VGG-16 block, from the installed `lpips` package."""
    spec = find_spec("lpips")
    if spec is None or spec.origin is None:
        raise WeightsNotFoundError(f"LPIPS needs a weights file of the lpips package. Run `{_INSTALL_COMMAND}`.")
    path = Path(spec.origin).parent / _HEADS_FILE
    content = path.read_bytes() if path.is_file() else b""
    # `weights_only=True` cannot read this file's pre-1.6 format, so only these known bytes are unpickled.
    if hashlib.sha256(content).hexdigest() != _HEADS_SHA256:
        raise InvalidWeightsError(
            f"LPIPS: {path} is missing or has the wrong SHA-256. Run `{_INSTALL_COMMAND} --force-reinstall`."
        )
    state_dict = torch.load(io.BytesIO(content), "cpu", weights_only=False)
    return [state_dict[f"lin{index}.model.1.weight"] for index in range(len(VGG16_BLOCK_WIDTHS))]
