"""The hardest crop of a frame: the region where a cross-fade of its two neighbors has the largest error."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from benchmarks.harness.baselines import Interpolator
from benchmarks.harness.clips import cache_clip, convert_clip

type RgbImage = NDArray[np.uint8]
"""(3, height, width)."""

CROP_WIDTH, CROP_HEIGHT = 512, 352
# The center excludes these margins, where content enters the crop that neither input frame shows.
MARGIN_X, MARGIN_Y = 96, 48
INPUT_OFFSETS = -3, -1, 1, 3  # of the input frames, from the target frame
_TARGET_OUTPUT_INDEX = 3  # in the input frames at twice their rate


@dataclass(frozen=True)
class HardCrop:
    """The input clip and the ground truth for one target frame."""

    input_clip: Any
    ground_truth: RgbImage
    output_origin: tuple[int, int]  # (x, y) of the crop in `input_clip`

    @classmethod
    def from_clip(cls, clip: Any, frame_index: int, format_id: int, full_frame: bool) -> Self:
        """Select the hardest crop of frame `frame_index`.

        The input clip has the format `format_id`. It holds whole frames if `full_frame`, and otherwise the crop alone.
        """
        if clip.width < CROP_WIDTH or clip.height < CROP_HEIGHT:
            raise ValueError(f"its size is {clip.width}x{clip.height}, below {CROP_WIDTH}x{CROP_HEIGHT}")
        first_index, last_index = frame_index + INPUT_OFFSETS[0], frame_index + INPUT_OFFSETS[-1]
        if first_index < 0 or last_index >= len(clip):
            raise ValueError(f"it has {len(clip)} frames, and frames {first_index} to {last_index} are required")
        x, y = find_hardest_crop(*(read_rgb_image(clip, frame_index + offset) for offset in (-1, 0, 1)))
        clip = convert_clip(clip, format_id)
        if not full_frame:
            # Cropping cannot split a chroma sample.
            x, y = x - x % (1 << clip.format.subsampling_w), y - y % (1 << clip.format.subsampling_h)
            clip, x, y = clip.std.CropAbs(CROP_WIDTH, CROP_HEIGHT, x, y), 0, 0
        input_clip = cache_clip(clip[first_index : last_index + 1 : 2])
        return cls(input_clip, _crop_image(read_rgb_image(clip, frame_index), x, y), (x, y))

    def render(self, interpolator: Interpolator) -> RgbImage:
        """Return the crop of the target frame as `interpolator` rebuilds it."""
        output = interpolator(self.input_clip, Fraction(2))
        return _crop_image(read_rgb_image(output, _TARGET_OUTPUT_INDEX), *self.output_origin)


def find_hardest_crop(previous: RgbImage, target: RgbImage, following: RgbImage) -> tuple[int, int]:
    """Return (x, y) of the crop in whose center the mean of `previous` and `following` differs most from `target`."""
    squared_error = np.square(previous.astype(np.int32) + following - 2 * target.astype(np.int32)).sum(0)
    integral = np.pad(crop_center(squared_error), (1, 0)).cumsum(0).cumsum(1)
    height, width = CROP_HEIGHT - 2 * MARGIN_Y, CROP_WIDTH - 2 * MARGIN_X
    row_sums = integral[height:] - integral[:-height]
    window_sums = row_sums[:, width:] - row_sums[:, :-width]
    y, x = np.unravel_index(window_sums.argmax(), window_sums.shape)
    return int(x), int(y)


def crop_center(image: NDArray[Any]) -> NDArray[Any]:
    """Return `image`, (..., height, width), without its margins."""
    return image[..., MARGIN_Y:-MARGIN_Y, MARGIN_X:-MARGIN_X]


def read_rgb_image(clip: Any, frame_index: int) -> RgbImage:
    return np.array(list(convert_clip(clip, vs.RGB24).get_frame(frame_index)))


def _crop_image(image: RgbImage, x: int, y: int) -> RgbImage:
    return image[:, y : y + CROP_HEIGHT, x : x + CROP_WIDTH]
