import pytest

from support.spy_model import SpyModel
from support.synthetic_clips import get_clip_bytes, get_first_samples, get_props, make_index_clip, make_pan_clip
from vs_vfi import Blocks, interpolate, load_plan
from vs_vfi.pipeline.scene_detection import DetectedScene, detect_scenes
from vs_vfi.plan.template import format_plan

PLAN = """\
version = 1
frames = 8
factor = 2
model = "blend"
cuts = [4]

[[scene]]
first = 0
last = 1
speed = 0.5

[[scene]]  # titles
first = 4
last = 5
model = "hold"
"""


@pytest.fixture
def load_plan_text(tmp_path):
    def load_plan_text(text):
        (path := tmp_path / "plan.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_plan(path)

    return load_plan_text


def test_scenes_select_model_per_range():
    spy, unused = SpyModel(), SpyModel()
    output = interpolate(
        make_index_clip(8), model="blend", cuts=[], scenes={(3, 4): "hold", (1, 2): spy, (7, 7): unused}
    )
    assert get_props(output[1::2], "VFIMethod")[:7] == ["blend", "spy", "spy", "hold", "hold", "blend", "blend"]
    assert get_first_samples(output[1::2]) == [0.5, 1.5, 2.5, 3, 4, 5.5, 6.5, 7]
    assert unused.prepared == []


def test_held_scene_disables_shutter_and_duplicate_replacement():
    clip = make_pan_clip(3) + make_pan_clip(3)[2] + make_pan_clip(8)[4:]
    output = interpolate(clip, factor=1, scenes={(2, 5): "hold"}, duplicates=True, shutter=180)
    assert get_clip_bytes(output)[2:6] == get_clip_bytes(clip)[2:6]


@pytest.mark.parametrize(
    "text", [PLAN, PLAN.replace("\n", "\r\n"), "\ufeff" + PLAN, "\n" + PLAN.replace("\n", " \n\n"), PLAN.strip()]
)
def test_load_plan_accepts_line_ending_and_bom_variants(load_plan_text, text):
    output = load_plan_text(text).apply(make_index_clip(8))
    assert output.fps == 48
    assert get_first_samples(output) == [*(n / 4 for n in range(8)), 2, 2.5, 3, 3, 4, 4, 5, 5, 6, 6.5, 7, 7]


def test_plan_apply_arguments_override_file(load_plan_text):
    output = load_plan_text(PLAN).apply(make_index_clip(8), fps=24, model="hold")
    assert (output.fps, get_first_samples(output)) == (24, [0, 0, 1, 1, 2, 3, 4, 5, 6, 7])


def test_load_plan_parses_model_settings(load_plan_text):
    assert load_plan_text(PLAN.replace('"hold"', '{ name = "blocks", cell = 16 }')).scenes == {(4, 5): Blocks(cell=16)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('model = "hold"', 'modle = "hold"', r"scene 2 \(frames 4 to 5\): unknown key 'modle'"),
        ('model = "hold"', "fps = 60", r"scene 2 .*above the first \[\[scene\]\]"),
        ('"hold"', '"hlod"', "scene 2 .*'hlod'"),
        ('"hold"', '{ name = "blocks", sell = 8 }', "scene 2 .*unknown key 'sell'"),
        ('"hold"', '{ name = "blocks", cell = 7 }', "scene 2 .*cell=7"),
        ('"hold"', "hold", "line 15"),
        ("0.5", "0", "scene 1 .*speed=0"),
        ("0.5", "0,5", "line 10"),
        ("last = 5", "last = 8", "scene 2 .*last names frame 8"),
        ("last = 5", "", "scene 2 .*lacks last"),
        ("last = 1", "last = 4", r"\(0, 4\) and \(4, 5\) overlap"),
        ("first = 4\nlast = 5", "first = 0\nlast = 1", "scene 2 .*scene 1 has the same frames"),
        ("version = 1", "version = 2", "version 2.*Upgrade"),
        ("version = 1", "", "no valid version"),
        ("factor = 2", "rate = 2", "unknown key 'rate'"),
        ("factor = 2", "factor = 2\nfps = 60", "Drop one"),
        ("factor = 2", "shutter = 400", "shutter=400"),
        ("[4]", "[40]", "cuts names frame 40"),
    ],
)
def test_load_plan_error_names_file_and_scene(load_plan_text, old, new, message):
    with pytest.raises(ValueError, match=rf"plan\.toml: .*{message}"):
        load_plan_text(PLAN.replace(old, new))


def test_plan_rejects_other_encoding_and_clip_length(load_plan_text):
    with pytest.raises(ValueError, match="UTF-8"):
        load_plan_text(PLAN.encode("utf-16"))
    with pytest.raises(ValueError, match="8 frames, and this clip has 9"):
        load_plan_text(PLAN).apply(make_index_clip(9))


def test_format_plan_lists_scenes_and_matches_interpolate(load_plan_text):
    clip, progress_values = make_pan_clip(6, 2) + make_pan_clip(6, 7, seed=9), []
    scenes = detect_scenes(clip, progress=progress_values.append)
    assert [(scene.first, scene.last, scene.time_range) for scene in scenes] == [
        (0, 5, (0, 0.25)),
        (6, 11, (0.25, 0.5)),
    ]
    assert [scene.mean_displacement for scene in scenes] == pytest.approx([2, 7], abs=0.3)
    assert progress_values == list(range(1, 13))
    assert "Scene 2, 0:00:00.250 to 0:00:00.500. Motion: easy" in format_plan(scenes)
    assert get_clip_bytes(load_plan_text(format_plan(scenes)).apply(clip)) == get_clip_bytes(interpolate(clip))
    assert load_plan_text(format_plan(detect_scenes(make_pan_clip(1)))).options == {"cuts": []}


def test_plan_applies_speeds_to_two_thousand_scenes(load_plan_text):
    text = format_plan([DetectedScene(first, first + 85, None, 0, 0) for first in range(0, 172_000, 86)])
    output = load_plan_text(text.replace("speed = 1\n", "speed = 0.5\n", 1999)).apply(
        make_index_clip(172_000), factor=1, model="blend"
    )
    assert len(output) == 2 * 172_000 - 86
    assert get_first_samples(output[-88:-84]) == [913, 913, 914, 915]
