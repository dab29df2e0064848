"""A released run is untouched by the defaults that came after it."""

import shutil
from pathlib import Path

import pytest

import streamvec


def test_its_model_still_resumes_it(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("0.1"), tmp_path / "release")
    arguments, shape = (
        (folder / "corpus", folder / "unfinished" / "sparse-cbow"),
        {"dim": 8, "window": 3, "negatives": 3},
    )
    with pytest.raises(streamvec.StreamvecError, match="was begun with --dense-start 0"):
        streamvec.train(*arguments, streamvec.SparseCBOW(**shape, sparsity=0.6, dense_start=0.5), resume=True)
    run = streamvec.train(*arguments, streamvec.SparseCBOW(**shape, sparsity=0.6), resume=True)
    assert not streamvec.info(streamvec.export(run, tmp_path / "store"))["spelling"]
