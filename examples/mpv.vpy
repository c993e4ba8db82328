# Twice the rate in mpv, for any video: each frame's own duration is split, so audio stays in sync.
#
#   mpv --hwdec=auto-copy --vf=vapoursynth=file=mpv.vpy:concurrent-frames=8:buffered-frames=2 VIDEO
#
# mpv keeps buffered-frames * concurrent-frames source frames. Keep that product at concurrent-frames + 8 or more.
from vs_vfi import interpolate

interpolate(globals()["video_in"], factor=2).set_output()
