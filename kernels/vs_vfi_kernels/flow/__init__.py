"""Kernels for dense optical flow: warps, splatting and cost volumes."""
