"""Every model and recipe, by the name that the command line and a run's manifest use."""

from dataclasses import fields
from typing import Any

import msgspec

from streamvec.errors import StreamvecError, flag, require
from streamvec.models.base import Model, Recipe
from streamvec.models.dense import CBOW, DenseCBOW, DenseSkipGram, SkipGram
from streamvec.models.sparse_cbow import Published, SparseCBOW, Thresholded
from streamvec.models.spvec import SPVEC, Projected
from streamvec.models.spvec_paper import Proximal

MODELS: dict[str, type[Model]] = {model._NAME: model for model in (SparseCBOW, SPVEC, CBOW, SkipGram)}
DEFAULT_MODEL = SparseCBOW._NAME
_Recipes = Thresholded | Published | Projected | Proximal | DenseCBOW | DenseSkipGram


def model_named(name: str, options: dict[str, Any]) -> Model:
    require(name in MODELS, f"--model must be one of {', '.join(MODELS)}, not {name!r}.")
    for option in options:
        require(
            option in {field.name for field in fields(MODELS[name])},
            f"{flag(option)} does not apply to --model {name}.",
        )
    return MODELS[name](**options)


def read_recipe(recorded: dict[str, Any]) -> Recipe:
    try:
        return msgspec.convert(recorded, _Recipes)
    except msgspec.ValidationError as error:
        raise StreamvecError(f"This streamvec does not know the run's recipe ({error}). Upgrade streamvec.") from error
