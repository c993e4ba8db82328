"""Parsing and validation of the filter functions' arguments."""
