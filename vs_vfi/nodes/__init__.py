"""VapourSynth nodes that pass source frames to a Python callback, and run it in parallel."""
