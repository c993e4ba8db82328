"""A small random stand-in for the LPIPS network, whose backbone would be downloaded."""

import torch

from vs_vfi_models.lpips import Lpips, VggFeatures
from vs_vfi_models.training.supervision import perceptual


def install_random_lpips(monkeypatch):
    torch.manual_seed(0)
    network = Lpips(VggFeatures([[8], [8]]), [torch.ones(1, 8, 1, 1) for _ in range(2)])
    monkeypatch.setattr(perceptual, "load_lpips", lambda _: network)
    return network
