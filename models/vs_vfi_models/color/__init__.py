"""Color conversion: matrices, transfer functions, chroma resampling and linear light."""
