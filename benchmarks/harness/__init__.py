"""The datasets, baselines, measurements and tables that the benchmarks share."""
