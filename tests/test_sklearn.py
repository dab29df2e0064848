import pickle
import re
import shutil

import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from support import ROOT, python, topic_lines

import streamvec

TEXTS = topic_lines(200)
LABELS = [f"topic {text[1]}" for text in TEXTS]


def test_the_manuals_classifier_is_explained_by_its_topics(topics_store, tmp_path, monkeypatch, capsys):
    section = (ROOT / "docs" / "stores.md").read_text().partition("## A classifier")[2]
    shutil.copy(topics_store, tmp_path / "wiki.lmdb")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], {"texts": TEXTS, "labels": LABELS})
    explained = re.findall(r"topic (\d): \d+_t(\d)", capsys.readouterr().out)
    assert explained == [(str(topic), str(topic)) for topic in range(8)]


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
