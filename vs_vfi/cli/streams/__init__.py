"""Mapping the input's audio, subtitles and metadata to the output."""
