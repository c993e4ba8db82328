# The display's rate in mpv, for video whose rate is constant.
#
#   mpv --hwdec=auto-copy --vf=vapoursynth=file=mpv_display.vpy:concurrent-frames=8:buffered-frames=2 VIDEO
#
# mpv keeps buffered-frames * concurrent-frames source frames. Keep that product at concurrent-frames + 8 or more.
from vs_vfi import interpolate

clip, container_fps, display_fps = (globals()[name] for name in ("video_in", "container_fps", "display_fps"))

if container_fps <= 0 or display_fps <= 0:  # unknown
    clip = interpolate(clip, factor=2)
elif display_fps > 1.1 * container_fps:
    # mpv's clip states no rate. Unlike AssumeFPS, this gives it one and keeps each frame's own duration,
    # so video that deviates from the container's rate raises an error instead of drifting from the audio.
    video, rate = clip, clip.std.BlankClip(fpsnum=round(container_fps * 1001), fpsden=1001)
    clip = interpolate(rate.std.FrameEval(lambda n: video, clip_src=video), fps=display_fps)
clip.set_output()
