"""Pixel kernels, each written once, and the CPU and CUDA back ends that compile them."""
