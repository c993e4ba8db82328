"""Context-aware synthesis (Niklaus and Liu, CVPR 2018)."""

from vs_vfi_models.ctxsyn.model import CtxSyn

__all__ = ["CtxSyn"]
