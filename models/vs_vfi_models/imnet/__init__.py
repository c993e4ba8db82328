"""IM-Net (Peleg et al., 2019): learned block motion."""

from vs_vfi_models.imnet.model import IMNet

__all__ = ["IMNet"]
