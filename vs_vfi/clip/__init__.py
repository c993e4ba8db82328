"""The source clip, and conversion between VapourSynth frames and pictures."""
