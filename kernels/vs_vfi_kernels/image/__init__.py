"""Kernels for planes and pyramids."""
