"""Parsing of option values, and the filter and model that they select."""
