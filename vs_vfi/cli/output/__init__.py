"""Encoding the video stream and writing the output file."""
