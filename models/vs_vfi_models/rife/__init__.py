"""RIFE 4.x (Huang et al., 2022)."""

from vs_vfi_models.rife.model import Rife

__all__ = ["Rife"]
