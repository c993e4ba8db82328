import numpy as np
import pytest
import vapoursynth as vs

from support.synthetic_clips import (
    MODELS,
    get_clip_bytes,
    get_frame_bytes,
    get_plane,
    get_props,
    make_clip,
    make_pan_clip,
    make_shifted_clip,
    make_texture,
    set_props,
)
from vs_vfi import debug_view, interpolate

WIDE_SIZE = (320, 180)


def detect_cuts(clip, **options):
    """Return the first frame of each scene after the first."""
    methods = get_props(interpolate(clip, model="blend", **options)[1::2], "VFIMethod")
    return [n + 1 for n, method in enumerate(methods) if method == "cut"]


def make_two_shot_clip(transform=lambda image, n: image, format=vs.GRAY8, seeds=(0, 9)):
    """A pan that cuts to another at frame 4."""
    return make_clip(
        lambda n, plane, step: transform(make_texture(4 * n, seeds[n >= 4], WIDE_SIZE, step), n), 8, format, WIDE_SIZE
    )


def make_noise(n, strength):
    return np.random.default_rng(n).normal(0, strength / 255, WIDE_SIZE[::-1])


@pytest.mark.parametrize("model", MODELS)
def test_interpolate_holds_last_frame_until_cut(model):
    clip = make_two_shot_clip()
    output = interpolate(clip, factor=3, model=model)
    assert get_clip_bytes(output[9:13]) == [get_frame_bytes(clip.get_frame(n)) for n in (3, 3, 3, 4)]


@pytest.mark.parametrize("format", [vs.YUV420P10, vs.RGBS], ids=lambda format: format.name)
def test_cut_detection_supports_high_depth_and_float(format):
    assert detect_cuts(make_two_shot_clip(format=format)) == [4]


def test_cut_detection_finds_cut_between_dark_noisy_shots():
    assert detect_cuts(make_two_shot_clip(lambda image, n: 0.12 * image + make_noise(n, 1))) == [4]


def test_cut_detection_finds_cut_with_shared_background():
    def add_shared_background(image, n):
        return np.where(np.abs(np.arange(WIDE_SIZE[0]) - 160) < 90, image, make_texture(0, 3, WIDE_SIZE))

    assert detect_cuts(make_two_shot_clip(add_shared_background)) == [4]


def test_cut_detection_finds_cut_inside_letterbox():
    assert detect_cuts(make_two_shot_clip().std.AddBorders(120, 120, 60, 60, color=16)) == [4]


def test_cut_detection_finds_cuts_at_flat_and_static_frames():
    black, white = (make_clip(lambda *_, level=level: level, 3) for level in (0, 1))
    assert detect_cuts(make_pan_clip(3) + black + white + make_pan_clip(3, 0) + make_pan_clip(3, 0, seed=4)) == [
        3,
        6,
        9,
        12,
    ]


def test_cut_detection_finds_both_cuts_of_one_frame_shot():
    assert detect_cuts(
        make_pan_clip(3, size=WIDE_SIZE)
        + make_pan_clip(1, seed=4, size=WIDE_SIZE)
        + make_pan_clip(3, seed=8, size=WIDE_SIZE)
    ) == [3, 4]


@pytest.mark.parametrize(
    "transform",
    [
        lambda image, n: image * (1.7 if n == 4 else 1),
        lambda image, n: image + (n == 4),
        lambda image, n: image * abs(n - 4) / 4,
        lambda image, n: image + make_noise(n, 12),
    ],
    ids=["flash", "white flash", "fade", "grain"],
)
def test_cut_detection_ignores_lighting_changes_and_noise(transform):
    assert detect_cuts(make_two_shot_clip(transform, seeds=(0, 0))) == []


def test_cut_detection_ignores_whip_pan():
    starts = np.cumsum([0, 2, 10, 30, 55, 70, 55, 30, 10, 2])
    speeds = np.gradient(starts)

    def get_samples(n, *_):
        return np.mean(
            [make_texture((starts[n] + speeds[n] * t) / 4, 0, (80, 45), (0.25, 0.25)) for t in (-0.2, 0, 0.2)], 0
        )

    assert detect_cuts(make_clip(get_samples, len(starts), size=WIDE_SIZE)) == []


def test_cut_detection_ignores_animation_on_twos():
    assert detect_cuts(make_shifted_clip([n // 2 * 12 for n in range(10)], size=WIDE_SIZE)) == []


def test_sensitivity_scales_cut_threshold():
    def make_partial_cut_clip(width):
        return make_two_shot_clip(
            lambda image, n: np.where(np.arange(WIDE_SIZE[0]) < width, image, make_texture(4 * n, 3, WIDE_SIZE))
        )

    assert (detect_cuts(make_partial_cut_clip(50)), detect_cuts(make_partial_cut_clip(50), sensitivity=5)) == ([], [4])
    assert (detect_cuts(make_partial_cut_clip(180)), detect_cuts(make_partial_cut_clip(180), sensitivity=0.1)) == (
        [4],
        [],
    )


def test_cut_list_overrides_props_and_props_override_detection():
    flagged = set_props(
        make_two_shot_clip(), lambda n: {"_SceneChangeNext": int(n == 1), "_SceneChangePrev": int(n == 6)}
    )
    assert detect_cuts(flagged) == [2, 6]
    assert detect_cuts(flagged, cuts=[0, 3]) == [3]
    assert detect_cuts(flagged, cuts=[]) == []
    assert detect_cuts(set_props(make_two_shot_clip(), lambda n: {"_SceneChangePrev": 1} if n == 2 else {})) == [2, 4]


def test_debug_view_draws_vectors_occlusion_and_cuts():
    def get_samples(n, *_):
        """A foreground strip that moves right by 12 pixels a frame over a still background."""
        foreground_mask = np.abs(np.arange(WIDE_SIZE[0]) - 120 - 12 * n) < 50
        return (
            np.where(foreground_mask, make_texture(12 * n, 1, WIDE_SIZE), make_texture(0, 2 + (n > 2), WIDE_SIZE))
            if n < 3
            else make_texture(n, 9, WIDE_SIZE)
        )

    view = debug_view(make_clip(get_samples, 6, size=WIDE_SIZE))
    assert get_props(view, "VFICut") == [0, 0, 1, 0, 0, None]
    red, green, blue = (get_plane(view, 1, plane)[60:] for plane in range(3))
    vector_mask, occlusion_mask = (red == 1) & (green == 1) & (blue == 0), (red > green + 0.3) & (blue > green + 0.3)
    assert vector_mask[:, 100:164].sum() == pytest.approx(7.5 * 4 * 12, rel=0.2)  # 12 pixels long, 16 apart
    assert vector_mask[:, 220:].sum() == 0
    assert occlusion_mask[:, 180:196].mean() > 0.3
    assert occlusion_mask[:, 100:164].mean() < 0.02
    assert [get_plane(view, 2, plane)[-1, -1] for plane in range(3)] == [1, 0, 0]


def test_debug_view_accepts_alpha_deeper_than_its_output():
    clip = make_pan_clip(3, format=vs.YUV420P10).std.ClipToProp(make_pan_clip(3, format=vs.GRAY10), "_Alpha")
    assert get_props(debug_view(clip), "VFICut") == [0, 0, None]
