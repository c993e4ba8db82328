from pathlib import Path

import pytest
import vapoursynth as vs
from vapoursynth import core

from support.synthetic_clips import make_index_clip
from vs_vfi import interpolate, repair, retime


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fps": 60, "factor": 2}, "fps=60 and factor=2.*Drop one"),
        *(
            ({"fps": value}, "fps=.* Use a number")
            for value in (0, -1, "sixty", "1/0", "1e999999", float("nan"), True, [60])
        ),
        ({"fps": 24_001}, "fps=24001 is 1000.04 times"),
        ({"factor": 1001}, "factor=1001.*0.001 to 1000"),
        ({"factor": 0}, "factor=0"),
        ({"model": "svp"}, "model='svp'.*blocks, imnet"),
        ({"model": None}, "model=None"),
        ({"cuts": 5}, "cuts=5 is not a list"),
        ({"cuts": [10]}, "cuts names frame 10.*0 to 9"),
        ({"cuts": [1.5]}, "cuts names frame 1.5"),
        ({"sensitivity": 0}, "sensitivity=0"),
        ({"sensitivity": 2, "cuts": []}, "sensitivity=2.*cuts="),
        ({"duplicates": "yes"}, "duplicates='yes'"),
        ({"duplicates": 99}, "duplicates=99.*2 to 12"),
        ({"shutter": 361}, "shutter=361.*0 to 360"),
        ({"timecodes": Path("no such file")}, "cannot read no such file"),
        ({"timecodes": 5}, "timecodes=5"),
        ({"timecodes": [0, 1, 1]}, "item 2: 1 is not after"),
        ({"scenes": [(0, 1)]}, "scenes=.*not a mapping"),
        ({"scenes": {3: "hold"}}, r"key 3.*\(first, last\)"),
        ({"scenes": {(5, 10): "hold"}}, r"\(5, 10\) names frame 10"),
        ({"scenes": {(5, 4): "hold"}}, r"\(5, 4\) ends before"),
        ({"scenes": {(4, 8): "hold", (0, 4): "blend"}}, r"\(0, 4\) and \(4, 8\) overlap"),
        ({"scenes": {(4, 8): "hlod"}}, r"\(4, 8\): model='hlod'"),
    ],
)
def test_interpolate_rejects_invalid_argument_by_name(arguments, message):
    with pytest.raises(ValueError, match=f"^interpolate: .*{message}"):
        interpolate(make_index_clip(10), **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: interpolate("film.mkv"), "clip is a str"),
        (lambda: interpolate(core.std.BlankClip(varsize=True)), "size varies.*resize"),
        (lambda: interpolate(core.std.BlankClip(varformat=True)), "format varies.*resize"),
        (lambda: interpolate(core.std.BlankClip(format=vs.GRAY32)), "8 to 16 bits"),
        (lambda: interpolate(core.std.BlankClip(width=16386)), "16386x480.*16384"),
        (lambda: interpolate(core.std.BlankClip(length=3_000_000), factor=1000), "3,000,000,000 frames"),
        (lambda: interpolate(core.std.BlankClip(length=2**30)), "2,147,483,648 frames"),
        (lambda: interpolate(make_index_clip(9, 0), fps=60), "fps=60 requires frame timestamps.*timecodes=.*factor"),
        (lambda: interpolate(make_index_clip(9, 0), factor=2.5), "factor=2.5 requires frame timestamps"),
        (lambda: retime(make_index_clip(9, 0), 0.5), "^retime: .*requires frame timestamps"),
        (lambda: retime(make_index_clip(3, 0), 0.5, timecodes=[0, 0.1, 0.15]), "rate is variable.*fps=60"),
        (lambda: retime(make_index_clip(9), 0), "speed=0 .*0.001 to 1000"),
        (lambda: retime(make_index_clip(9), {}), "no keys"),
        (lambda: retime(make_index_clip(9), {0: 1, 20: 2}), "speed names frame 20"),
        (lambda: retime(make_index_clip(9), {0: 1, 4: -1}), "speed=-1"),
        (lambda: retime(make_index_clip(9), {0: 1, (4, 5): 2}), "key 0"),
        (lambda: repair(make_index_clip(9), [9]), "^repair: frames names frame 9"),
        (lambda: repair(make_index_clip(9), range(9)), "0 to 8 cover a whole scene"),
        (lambda: repair(make_index_clip(9), [3, 4], cuts=[3, 5]), "3 to 4 cover a whole scene"),
        (lambda: repair(make_index_clip(200), range(1, 130)), "129 in a row.*120"),
    ],
)
def test_filter_functions_reject_unsupported_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_interpolate_accepts_maximum_size_and_factor():
    assert len(interpolate(core.std.BlankClip(width=16384, height=16384, length=172_800), factor=1000)) == 172_800_000
