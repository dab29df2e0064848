"""Runs and checkpoints of format 1, which versions 0.1 and 0.2 wrote.

Such a run kept the options as they were given, and beside them a flat "recipe" with every constant of its rule. Its
checkpoints have a row of float32 for every word, so all its words count as hot.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamvec.migrate.tokenizers import with_rule_spelled_out

Fields = dict[str, Any]
Array = NDArray[Any]

_RECIPE_KEYS = "model", "options", "schedule", "recipe", "resources", "parent"
_NOISE = "adaptations", "centroids", "noise_chance", "noise_alias", "noise_shift"  # which adapts again at once


def from_format_1(fields: Fields) -> Fields:
    recipe, options, schedule, parent = (fields[name] for name in ("recipe", "options", "schedule", "parent"))
    off: Fields = {"spelling": False, "spelling_weight": None}  # an option that is newer than the run was off
    if "rule" in options:
        off["dense_start"] = 0.0
    model = {name: recipe.get(name, off.get(name)) for name in options | off}
    model |= {name: value for name, value in options.items() if value is not None and name != "dense_start"}
    hot = fields["words"] - (parent["inherited_words"] if parent else 0)
    given = [name for name in ("lr", "context_lr") if (options | schedule).get(name)]
    # By default there were 5 epochs, or up to 30 for a small corpus.
    if not 5 <= schedule["epochs"] <= (30 if fields["corpus"]["tokens"] < 12e6 else 5):
        given.append("epochs")
    config = {
        "model": model,
        "schedule": schedule | {"lr": recipe["lr"], "hot_words": hot},
        "resources": fields["resources"] | {"on_cluster": not fields["resources"]["workers"]},
        "decay": recipe.get("decay", recipe.get("dense_decay", 0.0) * bool(recipe.get("dense_start"))),
        "given": given,
        "parent": parent and parent | _parent_facts(recipe, options),
    }
    kept = {name: value for name, value in fields.items() if name not in _RECIPE_KEYS}
    return kept | {"model": fields["model"], "config": config, "corpus": with_rule_spelled_out(fields["corpus"])}


def _parent_facts(recipe: Fields, options: Fields) -> Fields:
    """What a warm start made of its parent, worked back from the constants that it derived."""
    length = 1.0
    if recipe.get("l1"):
        length = options["l1"] / recipe["l1"] - 1
    elif "atom_step" in recipe:
        length = 0.02 / recipe["atom_step"] - 1
    return {
        "length": length,
        "scale": recipe.get("first_scale", 1.0) * math.exp(-recipe.get("decay", 0.0)),
        "began_dense": bool(recipe.get("export_favour") or recipe.get("hard_export")),
        "sparsity": recipe.get("trained_sparsity"),
        "threshold": recipe.get("paid_before", 0.0),
    }


def upgraded_checkpoint(
    config: Fields, done: float, state: dict[str, Array], words: int
) -> tuple[dict[str, Array], Callable[[Array], Array] | None]:
    """A checkpoint's state as today's format has it, and the function that converts its rows, if they need one.

    `done` is the fraction of the run that the checkpoint holds.
    """
    if "trained" in state:
        return state, None
    state = {name: values for name, values in state.items() if name not in _NOISE}
    state["trained"] = np.ones(words, np.uint8)
    if "pull" not in state:
        return state, None

    # SPVEC's default rule kept the sums centred and scaled, and now keeps them in the units of the dense vectors.
    state["gradient"] = state.pop("pull")
    absorption, zeros = 1.5 if config["model"]["shared_codes"] else 2.5, np.zeros_like(state["gradient"][0])
    decay = config["decay"]
    first_scale = config["parent"]["scale"] * math.exp(decay) if config["parent"] else 1.0
    mean = state.get("mean", zeros) / (absorption * first_scale * math.exp(-decay * done * (2 - done)))
    factors = state.get("factors", zeros)
    factors = absorption * np.where(factors > 0, factors, 1)
    return state | {"mean": mean, "factors": factors}, partial(_uncentred, mean, factors)


def _uncentred(mean: Array, factors: Array, rows: Array) -> Array:
    rows[:, : len(mean)] = rows[:, : len(mean)] / factors + mean
    return rows
