# Four times the speed, with the motion blur of a film camera instead of strobing.
from vapoursynth import core

from vs_vfi import retime

clip = core.bs.VideoSource("sample.mp4", cachemode=0)
retime(clip, speed=4, shutter=180).set_output()
