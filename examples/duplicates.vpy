# Replace the duplicates in animation on twos. With fps=60 instead of factor=1, the frame rate is raised as well.
from vapoursynth import core

from vs_vfi import interpolate

clip = core.bs.VideoSource("sample.mp4", cachemode=0)
on_twos = core.std.Interleave([clip[::2]] * 2)
interpolate(on_twos, factor=1, duplicates=True).set_output()
