"""Sampling training examples and loading them in batches."""
