"""Upgrades the tensor keys of weights files and checkpoints that an earlier format version wrote."""

from collections.abc import Mapping

WEIGHTS_FORMAT_VERSION = 2

# For each model: the `nn.Module` attributes of version 1, and their names in version 2.
_VERSION_2_ATTRIBUTES = {
    "imnet": {
        "from_clues": "cost_projection",
        "from_features": "image_projection",
        "narrow": "reduce",
        "estimate": "head_block",
    },
    "ctxsyn": {
        "steps": "stages",
        "to_match": "key_projection",
        "look": "feature_projection",
        "hand_down": "hidden_projection",
        "bend": "acceleration_net",
        "project": "projection",
        "across": "lateral",
        "finish": "refinement",
        "finish_stem": "refinement_stem",
        "finish_head": "refinement_head",
    },
}


def migrate_state_dict[Value](state_dict: Mapping[str, Value], model: str, version: int) -> dict[str, Value]:
    """Return `state_dict`, which was stored for `model` in format `version`, with the current keys, in its order."""
    renamed = _VERSION_2_ATTRIBUTES.get(model, {}) if version < 2 else {}
    return {".".join(renamed.get(part, part) for part in key.split(".")): value for key, value in state_dict.items()}
