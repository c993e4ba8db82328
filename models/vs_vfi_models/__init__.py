"""Interpolation models that work on plain arrays. Nothing here imports VapourSynth."""
