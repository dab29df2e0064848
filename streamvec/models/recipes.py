"""Every rule, and its recipe: the flat JSON object in a run's manifest that holds the rule's tag and its constants.

A run resumes from its recipe, so a change of default never changes a run that has begun.
"""

from typing import Any

import msgspec

from streamvec.config.models import CBOW, MODELS, SPELLING_WEIGHT, SPVEC, Model, SkipGram, SparseCBOW
from streamvec.errors import StreamvecError
from streamvec.models.dense import CBOWRule, SkipGramRule
from streamvec.models.rule import Component, Rule
from streamvec.models.sgd import RunSize
from streamvec.models.sparse_cbow import SparseCBOWRule
from streamvec.models.sparse_cbow_paper import SparseCBOWPaperRule
from streamvec.models.spvec import SPVECRule
from streamvec.models.spvec_paper import SPVECPaperRule

# For each model: its default rule, and its published one if it has another.
RULES: dict[type[Model], tuple[Any, ...]] = {
    SparseCBOW: (SparseCBOWRule, SparseCBOWPaperRule),
    SPVEC: (SPVECRule, SPVECPaperRule),
    CBOW: (CBOWRule,),
    SkipGram: (SkipGramRule,),
}


def new_rule(model: Model, run: RunSize) -> Rule[Any]:
    """The rule with today's constants, for these options and a run of this size."""
    rule = RULES[MODELS[model._NAME]][getattr(model, "rule", None) == "paper"].of(model, run)
    by_default = getattr(model, "rule", None) == "default" or model.spelling_weight is not None
    if model.spelling or (model.spelling is None and by_default):
        weight = SPELLING_WEIGHT if model.spelling_weight is None else model.spelling_weight
        blending = msgspec.structs.replace(rule.blending, spelling=True, spelling_weight=weight)
        rule = msgspec.structs.replace(rule, blending=blending)
    return rule


def recipe_of(rule: Rule[Any]) -> dict[str, Any]:
    recipe = {"type": rule.TAG}
    for name, value in msgspec.structs.asdict(rule).items():
        recipe |= msgspec.to_builtins(value if isinstance(value, Component) else {name: value})
    return recipe


def rule_of(recipe: dict[str, Any]) -> Rule[Any]:
    try:
        kind = {kind.TAG: kind for kinds in RULES.values() for kind in kinds}[recipe["type"]]
        components = (each.name for each in msgspec.structs.fields(kind) if each.type in Component.__subclasses__())
        return msgspec.convert(recipe | dict.fromkeys(components, recipe), kind)  # each takes the keys that it knows
    except (KeyError, msgspec.ValidationError) as error:
        raise StreamvecError(f"This streamvec does not know the run's recipe ({error}). Upgrade streamvec.") from error
