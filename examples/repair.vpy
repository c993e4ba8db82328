# Interpolate damaged frames from their neighbors. This script damages three frames first.
from vapoursynth import core

from vs_vfi import repair

clip = core.bs.VideoSource("sample.mp4", cachemode=0)
damaged = clip[:17] + clip[17].std.Invert() + clip[18:30] + clip[30:32].std.BlankClip() + clip[32:]
repair(damaged, frames=[17, 30, 31]).set_output()
