"""Synthetic inputs, stubs and drivers that the tests share."""
