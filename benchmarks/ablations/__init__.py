"""Ablation studies of the networks."""
