"""The mapping between output frames, source positions and time."""
