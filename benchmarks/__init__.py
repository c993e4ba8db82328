"""Quality and speed of vs-vfi's models and of other interpolators. Run `python -m benchmarks --help`."""
