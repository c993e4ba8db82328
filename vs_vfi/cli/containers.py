"""The output containers, and the codecs that players accept in each."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from pathlib import Path

PIPE = Path("-")


@dataclass(frozen=True)
class Container:
    """The codec fields hold glob patterns of FFmpeg codec names, separated by spaces."""

    name: str
    muxer: str
    video_codecs: str
    audio_codecs: str = ""
    subtitle_codecs: str = ""
    audio_encoder: str = ""  # for the streams that cannot be copied
    subtitle_encoder: str = ""

    @property
    def is_quicktime(self) -> bool:
        """Whether this is mp4 or mov, which have a display matrix that players apply, and a timecode track."""
        return self.muxer in ("mp4", "mov")

    @property
    def muxer_options(self) -> dict[str, str]:
        if self.is_quicktime:
            # faststart: playback during a download. prefer_icc: the ICC profile. strict: the 360-degree and 3D boxes.
            return {"movflags": "+faststart+prefer_icc", "strict": "unofficial"}
        return {"strict": "unofficial"} if self is Y4M else {}  # y4m's formats of over 8 bits are unofficial

    def check_frame_rate(self, fps: Fraction) -> None:
        if self is Y4M and not fps:
            raise ValueError("y4m requires a constant frame rate, and the input's is variable. Pass --fps.")
        if self in (MKV, WEBM) and fps > 1000:
            raise ValueError(
                f"{self.name} has millisecond timestamps, and cannot hold {float(fps):g} fps. Write mp4 or mov."
            )

    def supports_codec(self, stream_type: str, codec: str) -> bool:
        patterns = {"video": self.video_codecs, "audio": self.audio_codecs, "subtitle": self.subtitle_codecs}[
            stream_type
        ]
        return any(fnmatchcase(codec, pattern) for pattern in patterns.split())


MP4 = Container(
    "mp4",
    "mp4",
    video_codecs="h264 hevc av1 vp9 mpeg[124]*",
    audio_codecs="aac mp[23] ac3 eac3 dts alac flac opus",
    subtitle_codecs="mov_text dvd_subtitle",
    audio_encoder="aac",
    subtitle_encoder="mov_text",
)
MOV = Container(
    "mov",
    "mov",
    video_codecs="h264 hevc prores dnxhd cfhd mjpeg mpeg[124]*",
    audio_codecs="aac mp[23] ac3 eac3 dts alac "
    "pcm_s16[lb]e pcm_s24[lb]e pcm_[sf]32[lb]e pcm_f64[lb]e pcm_[su]8 pcm_*law",
    subtitle_codecs="mov_text",
    audio_encoder="aac",
    subtitle_encoder="mov_text",
)
MKV = Container(
    "mkv",
    "matroska",
    video_codecs="*",
    audio_codecs="aac mp[123] ac3 eac3 dts truehd mlp alac flac opus vorbis tta wavpack "
    "pcm_s16[lb]e pcm_s24[lb]e pcm_s32[lb]e pcm_f32le pcm_f64le pcm_u8",
    subtitle_codecs="subrip ass webvtt hdmv_*_subtitle dv[bd]_subtitle",
    audio_encoder="flac",
    subtitle_encoder="ass",
)
WEBM = Container(
    "webm",
    "webm",
    video_codecs="vp8 vp9 av1",
    audio_codecs="opus vorbis",
    subtitle_codecs="webvtt",
    audio_encoder="libopus",
    subtitle_encoder="webvtt",
)
Y4M = Container("y4m", "yuv4mpegpipe", video_codecs="wrapped_avframe")

_CONTAINER_BY_SUFFIX = {".mp4": MP4, ".m4v": MP4, ".mov": MOV, ".mkv": MKV, ".webm": WEBM, ".y4m": Y4M}


def get_container(path: Path) -> Container:
    if path == PIPE:
        return Y4M
    if path.suffix.lower() not in _CONTAINER_BY_SUFFIX:
        raise ValueError(f"OUTPUT {path} must end in {', '.join(_CONTAINER_BY_SUFFIX)}, or be - for y4m.")
    return _CONTAINER_BY_SUFFIX[path.suffix.lower()]
