"""The CPU and CUDA back ends, which compile and run kernels."""
