"""Synthetic clips with ground truth at any time, and functions that read and measure frames."""

from collections import deque
from fractions import Fraction
from functools import cache

import numpy as np
import vapoursynth as vs
from vapoursynth import core

from vs_vfi_models import registry

MODELS = [name for name, entry in registry.MODELS.items() if not entry.requires_download]
MOTION_MODELS = [name for name in MODELS if registry.MODELS[name].estimates_motion]
SIZE = (128, 96)


@cache
def _sample_sinusoids(seed):
    rng = np.random.default_rng(seed)
    wavelengths, angles = np.geomspace(9, 70, 24), rng.uniform(0, 2 * np.pi, 24)
    return 2 * np.pi * np.cos(angles) / wavelengths, 2 * np.pi * np.sin(angles) / wavelengths, rng.uniform(0, 7, 24)


def make_texture(shift=0.0, seed=0, size=SIZE, step=(1, 1)):
    """A texture around 0.5, moved right by `shift` pixels, sampled every `step` pixels."""
    x_frequencies, y_frequencies, phases = _sample_sinusoids(seed)
    x, y = np.arange(0, size[0], step[0]) - float(shift), np.arange(0, size[1], step[1])
    rows, columns = np.outer(y, y_frequencies) + phases, np.outer(x_frequencies, x)
    return 0.5 + 0.03 * (np.sin(rows) @ np.cos(columns) + np.cos(rows) @ np.sin(columns))


def make_clip(get_samples, length, format=vs.GRAY8, size=SIZE, fps=24):
    """`get_samples(n, plane, step)` returns values from 0 to 1. With fps=0, frames have no duration."""
    rate = Fraction(fps)
    blank = core.std.BlankClip(None, *size, format, length, rate.numerator, rate.denominator)
    pixel_format = blank.format
    peak = 1 if pixel_format.sample_type == vs.FLOAT else (1 << pixel_format.bits_per_sample) - 1

    def fill_frame(n, f):
        frame = f.copy()
        for plane in range(pixel_format.num_planes):
            step = (1 << pixel_format.subsampling_w, 1 << pixel_format.subsampling_h) if plane else (1, 1)
            values = get_samples(n, plane, step)
            np.asarray(frame[plane])[:] = values if peak == 1 else np.rint(np.clip(values, 0, 1) * peak)
        return frame

    return blank.std.ModifyFrame(blank, fill_frame)


def make_shifted_clip(shifts, seed=0, format=vs.GRAY8, size=SIZE, fps=24):
    """Return a clip whose frame n is the texture moved right by `shifts[n]` pixels."""
    return make_clip(
        lambda n, plane, step: make_texture(shifts[n], seed + plane, size, step), len(shifts), format, size, fps
    )


def make_pan_clip(length=8, speed=4, **options):
    return make_shifted_clip([speed * n for n in range(length)], **options)


def make_index_clip(length, fps=24):
    """Return 16x16 flat frames with the value n modulo 1000, so that a blend's value is its source position."""
    return make_clip(lambda n, *_: n % 1000, length, vs.GRAYS, (16, 16), fps)


def set_props(clip, props):
    """Return `clip` with the dict `props(n)` added to the props of frame n."""
    return clip.std.FrameEval(lambda n: clip.std.SetFrameProps(**added) if (added := props(n)) else clip, clip_src=clip)


def set_durations(clip, durations):
    """Return `clip` with frame durations that cycle through `durations`, in seconds."""
    names = "_DurationNum", "_DurationDen"
    return set_props(clip, lambda n: dict(zip(names, durations[n % len(durations)].as_integer_ratio(), strict=True)))


def get_plane(clip, n=0, plane=0):
    """Return a plane of frame `n` as floats from 0 to 1."""
    peak = 1 if clip.format.sample_type == vs.FLOAT else (1 << clip.format.bits_per_sample) - 1
    return np.asarray(clip.get_frame(n)[plane], np.float64) / peak


def prefetch_frames(clip):
    """Yield the frames in order, with one request per thread in flight. `clip.frames()` would run `gc.collect`."""
    requests = deque()
    for n in range(len(clip)):
        requests.append(clip.get_frame_async(n))
        if len(requests) >= core.num_threads:
            yield requests.popleft().result(60)
    for request in requests:
        yield request.result(60)


def get_first_samples(clip):
    """Each frame's first sample."""
    return [float(frame[0][0, 0]) for frame in prefetch_frames(clip)]


def get_frame_bytes(frame):
    return [np.asarray(plane).tobytes() for plane in frame]


def get_clip_bytes(clip):
    return [get_frame_bytes(frame) for frame in prefetch_frames(clip)]


def get_props(clip, name):
    return [frame.props.get(name) for frame in prefetch_frames(clip)]


def get_durations(clip):
    return [Fraction(frame.props["_DurationNum"], frame.props["_DurationDen"]) for frame in prefetch_frames(clip)]


def compute_interior_psnr(image, expected, margin=16):
    """Return the PSNR without `margin` columns on each side, where a pan has content that only one frame shows."""
    error = (image - expected)[:, margin : -margin or None]
    return -10 * np.log10(np.mean(error**2) + 1e-20)


def measure_shift_error(image, shift, seed=0):
    """Return the distance of the texture in `image` from `shift`, in pixels, at a resolution of 0.05."""
    offsets = np.arange(-40, 41) / 20
    size = image.shape[::-1]
    return abs(max(offsets, key=lambda offset: compute_interior_psnr(image, make_texture(shift + offset, seed, size))))
