"""A call that is given no callback warns through Python's `warnings`."""

import inspect
import warnings

import numpy as np
import pytest
from support import make_store, warnings_of

import streamvec


def test_a_warning_names_the_callers_line_unless_a_callback_takes_it(tmp_path):
    (source := tmp_path / "vectors.txt").write_text("the 1 0\nof 0 1\nthe 1 1\n")
    with pytest.warns(streamvec.StreamvecWarning) as caught:
        streamvec.import_vectors(source, tmp_path / "first")
    warning = caught.pop(streamvec.StreamvecWarning)
    assert (warning.filename, warning.lineno) == (__file__, inspect.currentframe().f_lineno - 2)
    with warnings.catch_warnings(action="error", category=streamvec.StreamvecWarning):
        streamvec.import_vectors(source, tmp_path / "second", progress=(events := []).append)
    assert str(warning.message) in warnings_of(events)


@pytest.mark.parametrize("method", ["transform", "explain_text"])
def test_a_stores_warning_does_too(tmp_path, method):
    store = make_store(tmp_path / "store", np.eye(2))
    with pytest.warns(streamvec.StreamvecWarning, match="100% of the tokens") as caught:
        getattr(store, method)(["unknown"])
    assert (caught[0].filename, caught[0].lineno) == (__file__, inspect.currentframe().f_lineno - 1)
