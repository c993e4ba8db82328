# Open this in a previewer to see motion vectors, occlusion and cut decisions.
from vapoursynth import core

from vs_vfi import debug_view

clip = core.bs.VideoSource("sample.mp4", cachemode=0)
debug_view(clip).set_output()
