# A model for each scene. Ranges are inclusive, in source frames; other frames use the default model.
from vapoursynth import core

from vs_vfi import Blocks, interpolate

clip = core.bs.VideoSource("sample.mp4", cachemode=0)
interpolate(clip, fps=60, scenes={(0, 23): Blocks(cell=16), (48, 71): "hold"}).set_output()
