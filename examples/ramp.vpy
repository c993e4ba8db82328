# Ease into a fifth of the speed at source frame 24, and back out by frame 36.
from vapoursynth import core

from vs_vfi import retime

clip = core.bs.VideoSource("sample.mp4", cachemode=0)
retime(clip, speed={12: 1, 24: 0.2, 36: 1}).set_output()
