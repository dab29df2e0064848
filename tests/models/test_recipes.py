import json

import pytest
from support import ROOT

import streamvec
from streamvec.models.recipes import recipe_of, rule_of

RELEASED = sorted((ROOT / "tests" / "released").glob("0.1/unfinished/*/manifest.json"))


@pytest.mark.parametrize("manifest", RELEASED, ids=lambda path: path.parent.name)
def test_a_rule_keeps_every_constant_of_a_released_recipe(manifest):
    recipe = json.loads(manifest.read_text())["recipe"]
    assert recipe_of(rule_of(recipe)).items() >= recipe.items()


def test_an_unknown_recipe_asks_for_an_upgrade():
    with pytest.raises(streamvec.StreamvecError, match="Upgrade"):
        rule_of(json.loads(RELEASED[0].read_text())["recipe"] | {"type": "future"})
