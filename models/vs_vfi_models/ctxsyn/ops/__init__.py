"""Warps, splats and cost volumes, as torch references and as tiled kernels."""
