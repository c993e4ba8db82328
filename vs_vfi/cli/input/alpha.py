"""An input's alpha channel: decoding that of VP8 and VP9, orienting it, and removing one that is opaque."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from vs_vfi.cli.console import show_progress
from vs_vfi.cli.ffmpeg import get_plane_array, get_video_stream, open_container
from vs_vfi.cli.prefetch import prefetch_frames
from vs_vfi.clip.core import core

# Matroska stores this alpha as a second bitstream, which FFmpeg's native decoders, and so BestSource, ignore.
LIBVPX_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


def extract_vpx_alpha(
    path: Path, stream_index: int, timestamps: list[int], size: tuple[int, int], output_path: Path
) -> int:
    """Write one lossless gray frame of `size` per timestamp, and return how many of them could not be decoded.

    The file gives the filter random access. A frame that cannot be decoded repeats the previous one.
    """
    width, height = size
    plane: NDArray[np.uint8] = np.full((height, width), 255, np.uint8)
    missing_count = 0
    decoded_planes = _decode_alpha_planes(path, stream_index)
    pending = next(decoded_planes, None)
    with (
        av.open(output_path, "w", "nut") as output,
        show_progress("Decoding alpha", len(timestamps)) as report_progress,
    ):
        stream = output.add_stream("ffv1", 25, {"g": "1"}, width=width, height=height, pix_fmt="gray")
        for index, timestamp in enumerate(timestamps):
            while pending and pending[0] < timestamp:
                pending = next(decoded_planes, None)
            if pending and pending[0] == timestamp:
                plane, pending = pending[1][:height, :width], next(decoded_planes, None)
            else:
                missing_count += 1
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(plane), "gray")
            frame.pts = index
            output.mux(stream.encode(frame))
            report_progress(index)
        output.mux(stream.drain())
    return missing_count


def _decode_alpha_planes(path: Path, stream_index: int) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """Yield each frame's timestamp and alpha plane. The caller counts the frames that errors omit."""
    with open_container(path) as container, suppress(av.FFmpegError):
        stream = get_video_stream(container, stream_index)
        decoder = av.CodecContext.create(LIBVPX_DECODERS[stream.cctx.codec.canonical_name], "r")
        assert isinstance(decoder, av.VideoCodecContext)
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                for frame in decoder.decode(packet):
                    yield frame.pts or 0, _get_alpha_plane(frame)


def _get_alpha_plane(frame: av.VideoFrame) -> NDArray[np.uint8]:
    """Return the alpha in 8 bits, which is the only depth that FFmpeg's libvpx decoder gives it."""
    if len(frame.planes) < 4:
        return np.full((frame.height, frame.width), 255, np.uint8)
    return get_plane_array(frame.planes[3], np.uint8)[:, : frame.width]


def prepare_alpha(
    clip: vs.VideoNode, alpha: vs.VideoNode | None, applied_matrix: tuple[int, ...] | None
) -> vs.VideoNode:
    """Return `clip` with `alpha`, or else its own alpha, as `_Alpha`; without it if every pixel is opaque.

    `applied_matrix` is the display matrix that BestSource applied to `clip`, which it does not apply to `_Alpha`.
    """
    std = core.std
    if alpha is None:
        if "_Alpha" not in clip.get_frame(0).props:
            return clip
        alpha = std.PropToClip(clip)
    result: vs.VideoNode = std.RemoveFrameProps(clip, "_Alpha")
    if not _is_opaque(alpha):  # the GIF and WebP decoders output alpha for every file
        oriented = _apply_display_matrix(alpha, applied_matrix) if applied_matrix else alpha
        result = std.ClipToProp(result, std.SetFrameProps(oriented, _Range=1))
    return result


def _apply_display_matrix(clip: vs.VideoNode, matrix: tuple[int, ...]) -> vs.VideoNode:
    """Map (x, y) to (a * x + c * y, b * x + d * y), for a rotation by a multiple of 90 degrees or a flip."""
    a, b, _, c, d, *_ = matrix
    if a == 0:
        clip = core.std.Transpose(clip)
    if (a or c) < 0:
        clip = core.std.FlipHorizontal(clip)
    if (d or b) < 0:
        clip = core.std.FlipVertical(clip)
    return clip


def _is_opaque(alpha: vs.VideoNode) -> bool:
    opaque_value = 1 if alpha.format.sample_type == vs.FLOAT else (1 << alpha.format.bits_per_sample) - 1
    with show_progress("Checking alpha", alpha.num_frames) as report_progress:
        for index, frame in enumerate(prefetch_frames(alpha)):
            if np.asarray(frame[0]).min() < opaque_value:
                return False
            report_progress(index)
    return True
