"""Losses from pretrained networks, which the recipes share."""
