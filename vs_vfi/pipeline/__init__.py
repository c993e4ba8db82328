"""The filter graph: from a source position to an output frame."""
