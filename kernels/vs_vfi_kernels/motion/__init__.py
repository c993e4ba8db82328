"""Kernels for block motion estimation and compensation."""
