"""Opening a video file or a VapourSynth script as a clip."""
