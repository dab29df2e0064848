"""The files that each release wrote, and what it found in them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from released.write_more import answers

import streamvec

HERE = Path(__file__).parent
VERSIONS = "0.1", "0.2", "0.3"
EXPECTED = {version: json.loads((HERE / version / "expected.json").read_text()) for version in VERSIONS}
MORE = {version: json.loads((HERE / version / "more.json").read_text()) for version in VERSIONS[1:]}

every_release = pytest.mark.parametrize("version", VERSIONS)
later_releases = pytest.mark.parametrize("version", MORE)


def each_in(part):
    """Run a test for each name in that part of what `write_more.py` recorded."""
    return pytest.mark.parametrize(("version", "name"), [(each, name) for each in MORE for name in MORE[each][part]])


def copy_of(version, folder):
    return shutil.copytree(HERE / version, folder / "release")


def assert_holds(path, expected, tolerance=1e-5):
    with streamvec.open(path) as store:
        assert list(store) == list(expected)
        wanted = np.array(list(expected.values()))
        np.testing.assert_allclose(store.matrix().toarray(), wanted, atol=tolerance * max(abs(wanted).max(), 1))


def assert_answers(path, expected, tolerance):
    found = answers(path)
    assert list(found["counts"].items()) == list(expected["counts"].items())
    for key in ("vectors", "text", "guess"):
        np.testing.assert_allclose(found[key], expected[key], atol=tolerance * np.abs(expected["vectors"]).max())
