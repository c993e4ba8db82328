"""The training recipe and losses of CtxSyn."""

from vs_vfi_models.training.ctxsyn.recipe import CtxSynRecipe

RECIPE = CtxSynRecipe
