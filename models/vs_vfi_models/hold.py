"""The `hold` model: repeats each source frame until the next."""

from dataclasses import dataclass
from typing import ClassVar

from vs_vfi_models.devices import check_device
from vs_vfi_models.model import Model, Span
from vs_vfi_models.picture import Picture


@dataclass(frozen=True, kw_only=True)
class Hold(Model[Picture, None]):
    """No interpolation. The filter passes the source frame through; the steps serve direct callers, on the CPU."""

    name: ClassVar[str] = "hold"

    device: str = "auto"

    def __post_init__(self) -> None:
        check_device(self.device)

    def prepare(self, picture: Picture) -> Picture:
        return picture

    def analyse(self, first: Picture, second: Picture) -> None:
        return None

    def render(self, span: Span[Picture, None], t: float, out: Picture) -> None:
        for source, target in zip(span.first.planes, out.planes, strict=True):
            target[...] = source
