"""Word vectors as named features in a scikit-learn Pipeline."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

import streamvec
from streamvec.errors import needing
from streamvec.store.pooling import Pooling, Texts
from streamvec.store.store import Store
from streamvec.system.arrays import Array
from streamvec.system.atomic import StrPath
from streamvec.text.tokenizer import TokenizerName

with needing("sklearn", "streamvec.sklearn"):
    from sklearn.base import BaseEstimator, TransformerMixin

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SparseVectorizer(TransformerMixin, BaseEstimator):
    """Turns each text into one vector, as `Store.transform` does. A feature is a dimension of the store.

    It learns nothing from the texts. Fitting ties it to the store as it is then: once pickled, it refuses to load
    over another export, whose dimensions would mean other things.
    """

    def __init__(
        self,
        store: StrPath,
        *,
        pooling: Pooling = "weighted",
        tokenizer: TokenizerName | None = None,
        guess: bool = False,
    ) -> None:
        self.store, self.pooling, self.tokenizer, self.guess = store, pooling, tokenizer, guess

    def fit(self, X: Texts | None = None, y: object = None) -> Self:
        self.store_ = streamvec.open(self.store)  # by its public name, which a pickle then uses
        self.transform([])  # to refuse a bad option now
        return self

    def _vectors(self) -> Store:
        return self.store_ if hasattr(self, "store_") else Store(self.store)

    def transform(self, X: Texts) -> "csr_array":
        return self._vectors().transform(X, pooling=self.pooling, tokenizer=self.tokenizer, guess=self.guess)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Such as "17_violin_cello_viola": the dimension, and its top words or the name that `export` was given."""
        return np.array(self._vectors().feature_names(), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array, tags.requires_fit = True, False, False
        return tags
