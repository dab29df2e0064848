"""Every model by its name, and the rules that train it."""

from typing import Any

from streamvec.models.dense import CBOW, CBOWRule, SkipGram, SkipGramRule
from streamvec.models.model import Config, Model
from streamvec.models.rule import Rule
from streamvec.models.sparse_cbow import SparseCBOW, SparseCBOWRule
from streamvec.models.sparse_cbow_paper import SparseCBOWPaperRule
from streamvec.models.spvec import SPVEC, SPVECRule
from streamvec.models.spvec_paper import SPVECPaperRule

RULES: dict[type[Model], dict[str, type[Rule[Any]]]] = {
    SparseCBOW: {"default": SparseCBOWRule, "paper": SparseCBOWPaperRule},
    SPVEC: {"default": SPVECRule, "paper": SPVECPaperRule},
    CBOW: {"default": CBOWRule},
    SkipGram: {"default": SkipGramRule},
}
MODELS = {model.NAME: model for model in RULES}  # the first is the default


def rule_class(model: Model) -> type[Rule[Any]]:
    return RULES[MODELS[model.NAME]]["paper" if model.is_published else "default"]


def rule_for(config: Config[Any]) -> Rule[Any]:
    return rule_class(config.model)(config)
