# Run a plan file. `vs-vfi scenes INPUT` writes one to start from.
from vapoursynth import core

from vs_vfi import load_plan

clip = core.bs.VideoSource("sample.mp4", cachemode=0)
load_plan("plan.toml").apply(clip).set_output()
