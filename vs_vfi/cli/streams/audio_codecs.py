"""Selection of the encoder, sample format and channel layout of an audio stream that cannot be copied."""

from dataclasses import dataclass

import av

from vs_vfi.cli.containers import Container

_LAYOUTS = (
    "mono",
    "stereo",
    "3.0",
    "quad",
    "5.0",
    "5.1",
    "6.1",
    "7.1",
)  # by channel count; every encoder supports them
_OTHER_LAYOUTS = ("2.1", "3.1", "4.0", "4.1")  # which Opus lacks
_BIT_RATE_PER_CHANNEL = 96_000  # bits per second
_MAX_FLAC_DEPTH = 24  # most decoders support no more


@dataclass(frozen=True)
class AudioEncoding:
    encoder: str
    layout: str
    sample_rate: int
    sample_format: str | None = None  # None: the encoder's default
    bit_rate: int | None = None  # None for a lossless encoder
    reduces_depth: bool = False

    @property
    def description(self) -> str:
        codec = self.encoder.removeprefix("lib")
        return f"{_MAX_FLAC_DEPTH}-bit {codec}" if self.reduces_depth else codec


def select_audio_encoding(source: av.AudioStream, container: Container) -> AudioEncoding:
    """A lossless source gets a lossless encoder, if `container` has one."""
    context = source.cctx
    encoder = _select_encoder(source, container)
    if encoder.startswith("pcm_"):
        return AudioEncoding(encoder, context.layout.name, context.sample_rate, _get_default_format(encoder))
    if not 1 <= context.channels <= len(_LAYOUTS):
        raise ValueError(
            f"audio stream {source.index} has {context.channels} channels, and {encoder} supports at most "
            f"{len(_LAYOUTS)}. Write mkv at normal speed, or pass --no-audio."
        )
    keeps_layout = encoder == "alac" or (context.layout.name in _OTHER_LAYOUTS and encoder != "libopus")
    layout = context.layout.name if keeps_layout else _LAYOUTS[context.channels - 1]
    depth = _get_bit_depth(source)
    if encoder in ("flac", "alac"):
        sample_format = ("s16" if depth <= 16 else "s32") + ("p" if encoder == "alac" else "")
        reduces_depth = _is_lossless(source) and depth > _MAX_FLAC_DEPTH
        return AudioEncoding(encoder, layout, context.sample_rate, sample_format, reduces_depth=reduces_depth)
    rates = av.Codec(encoder, "w").audio_rates
    rate = context.sample_rate if not rates or context.sample_rate in rates else 48_000
    return AudioEncoding(encoder, layout, rate, bit_rate=min(_BIT_RATE_PER_CHANNEL, 4 * rate) * context.channels)


def _select_encoder(source: av.AudioStream, container: Container) -> str:
    if not _is_lossless(source):
        return container.audio_encoder
    codec, depth = source.cctx.codec.canonical_name, _get_bit_depth(source)
    candidates = [codec] if codec.startswith("pcm_") else []
    if depth <= _MAX_FLAC_DEPTH and source.cctx.channels <= len(_LAYOUTS):
        candidates += ["alac", "flac"] if codec == "alac" else ["flac"]
    is_float = source.cctx.format is not None and source.cctx.format.packed.name in ("flt", "dbl")
    integer_depth = 16 if depth <= 16 else 24 if depth <= 24 else 32
    candidates.append(f"pcm_f{depth}le" if is_float else f"pcm_s{integer_depth}le")
    return next(
        (name for name in [*candidates, "flac"] if container.supports_codec("audio", name)), container.audio_encoder
    )


def _is_lossless(source: av.AudioStream) -> bool:
    if source.cctx.codec.canonical_name == "dts":  # one codec for the lossy and the lossless profiles
        return (source.cctx.profile or "").startswith("DTS-HD MA")
    return source.cctx.codec.lossless


def _get_bit_depth(source: av.AudioStream) -> int:
    sample_format = source.cctx.format
    if sample_format is None or sample_format.packed.name == "s32":  # 20-bit and 24-bit audio is decoded as s32
        return source.cctx.bits_per_raw_sample or 32
    return sample_format.bits


def _get_default_format(encoder: str) -> str:
    formats = av.Codec(encoder, "w").audio_formats
    assert formats
    return formats[0].name
