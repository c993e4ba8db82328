"""The training recipe and losses of IM-Net."""

from vs_vfi_models.training.imnet.recipe import IMNetRecipe

RECIPE = IMNetRecipe
