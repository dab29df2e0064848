import pytest
from support import python

import streamvec


def test_every_public_name_loads():
    assert {"open", "build", "Store"} <= set(dir(streamvec))
    for name in set(dir(streamvec)) - {"__version__"}:
        assert getattr(streamvec, name).__name__ == name


def test_a_star_import_hides_no_built_in_and_needs_no_extra():
    code = "import sys; sys.modules['sklearn'] = None; from streamvec import *; print(open.__module__, build.__name__)"
    assert python(code).lstrip("_") == "io build\n"


PICKLES = """
import io, pickle, sys
{}

class Recorder(pickle.Unpickler):
    def find_class(self, module, name):
        print(f"{{module}}.{{name}}")
        return super().find_class(module, name)

Recorder(io.BytesIO(pickle.dumps(made))).load()
"""
QUERIES = """
import streamvec
store = streamvec.open(sys.argv[1])
made = [store, store["t1w1"], store.explain("t1w1"), store.explain_text("t1w1"), store.contrast("t1w1", "t2w1")]
for fail in (lambda: store["t1w1x"], lambda: store.similar("t1w1", -1)):
    try:
        fail()
    except Exception as error:
        made.append(error)
made += [streamvec.Corpus(sys.argv[2]), streamvec.SparseCBOW(), streamvec.SPVEC()]
"""
QUERY_CLASSES = "Store SparseVector Part TextPart ContrastPart UnknownWordError SettingError Corpus SparseCBOW SPVEC"
VECTORIZER = "from streamvec.sklearn import SparseVectorizer; made = SparseVectorizer(sys.argv[1]).fit()"


@pytest.mark.parametrize(
    ("code", "names"),
    [(QUERIES, QUERY_CLASSES), (VECTORIZER, "sklearn.SparseVectorizer Store")],
    ids=["all", "sklearn"],
)
def test_pickles_name_only_documented_names(code, names, topics, topics_store):
    named = python(PICKLES.format(code), topics_store, topics.path).split()
    assert {name for name in named if name.startswith("streamvec")} == {f"streamvec.{name}" for name in names.split()}
