"""The `blend` model: a linear cross-fade between the two frames."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vs_vfi_kernels.backends.cpu import CPU
from vs_vfi_kernels.image.blend import blend_planes
from vs_vfi_kernels.kernel import Kernel
from vs_vfi_models.devices import check_device
from vs_vfi_models.model import Model, Span
from vs_vfi_models.picture import Picture, Plane


@dataclass(frozen=True, kw_only=True)
class Blend(Model[list[Plane], None]):
    """A cross-fade. It runs on the CPU for any `device`, because a transfer to a GPU costs more than the blend."""

    name: ClassVar[str] = "blend"

    device: str = "auto"

    def __post_init__(self) -> None:
        check_device(self.device)

    def prepare(self, picture: Picture) -> list[Plane]:
        return picture.get_contiguous_planes()

    def analyse(self, first: list[Plane], second: list[Plane]) -> None:
        return None

    def render(self, span: Span[list[Plane], None], t: float, out: Picture) -> None:
        kernel = Kernel.specialize(blend_planes, IS_INTEGER=not out.format.is_float)
        for first, second, target in zip(span.first, span.second, out.planes, strict=True):
            blended = np.empty_like(first)
            CPU.run(kernel, blended.shape, first, second, float(t), blended)
            target[...] = blended
