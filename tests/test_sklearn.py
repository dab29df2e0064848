import pickle
import re

import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import python, topic_lines

import streamvec

TEXTS = topic_lines(200)
LABELS = [f"topic {text[1]}" for text in TEXTS]


def test_a_classifier_is_explained_by_its_topics(topics_store):
    model = make_pipeline(streamvec.sklearn.SparseVectorizer(topics_store), LogisticRegression()).fit(TEXTS, LABELS)
    strongest = model[0].get_feature_names_out()[model[1].coef_.argmax(axis=1)]
    assert [re.match(r"\d+_t(\d)", name)[1] for name in strongest] == list("01234567")


def test_it_is_cloned_and_pickled_but_never_onto_other_vectors(topics_run, tmp_path):
    path = streamvec.export(topics_run, tmp_path / "store")
    model = make_pipeline(streamvec.sklearn.SparseVectorizer(path, pooling="max"), LogisticRegression())
    assert cross_val_score(clone(model), TEXTS, LABELS, cv=2).min() > 0.95
    pickled = pickle.dumps(model.fit(TEXTS, LABELS))
    assert pickle.loads(pickled).predict(["T3W1, and t3w2!"]).tolist() == ["topic 3"]
    assert len(set(model[0].get_feature_names_out())) == 32
    streamvec.export(topics_run, path, epoch=1, force=True)
    with pytest.raises(streamvec.StreamvecError, match="fit again"):
        pickle.loads(pickled)


def test_a_missing_extra_gives_the_install_command():
    code = "import sys, streamvec\nsys.modules['sklearn'] = None\ntry: streamvec.sklearn"
    assert 'pip install "scikit-learn>=' in python(f"{code}\nexcept ImportError as e: print(e)")
