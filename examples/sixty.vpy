# Any video to 60 fps. y4m carries no color tags or aspect ratio, so ffmpeg is told the source's:
#
#   vspipe -c y4m examples/sixty.vpy - |
#       ffmpeg -i - -i examples/sample.mp4 -map 0:v -map "1:a?" -c:a copy -c:v libx264 -crf 16 \
#       -vf setsar=1,setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv sixty.mkv
#
# For another video, add `-a source=FULL_PATH`; `ffprobe -show_streams` prints its tags.
# The vs-vfi command copies them automatically.
from vapoursynth import core

from vs_vfi import interpolate

source = globals().get("source", "sample.mp4")  # scripts run in their own directory
opened = core.bs.VideoSource(source, cachemode=0, exporttimestamps=True)

# BestSource gives every file a constant rate; the timestamps keep a variable-rate file in sync.
seconds = [pts * opened["timebasenum"] / opened["timebaseden"] for pts in opened["timestamps"]]
interpolate(opened["clip"], fps=60, timecodes=seconds).set_output()
