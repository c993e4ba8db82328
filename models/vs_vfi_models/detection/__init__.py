"""Scene change and duplicate frame detection."""
