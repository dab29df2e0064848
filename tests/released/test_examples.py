"""The examples in the user docs of every release still run. `examples/` holds them as they were published."""

import shutil
from pathlib import Path

import pytest
from manual import PAGES, examples, parse_commands, run_examples
from released.releases import HERE

import streamvec

# These need a cluster or files that only their page describes.
ONLY_PARSED = "0.1/clusters", "0.1/inputs", "0.1/large-corpora", "0.2/clusters", "0.3/clusters"
RELEASED = {f"{page.parent.name}/{page.stem}": page for page in sorted(HERE.glob("examples/*/*.md"))}
TODAYS = [examples(page) for page in PAGES.values()]  # which test_manual.py runs


@pytest.mark.parametrize(
    "name", [name for name, page in RELEASED.items() if name not in ONLY_PARSED and examples(page) not in TODAYS]
)
def test_examples_that_have_changed_since_still_run(name, as_reader, monkeypatch):
    if name == "0.1/README":  # which makes these itself
        monkeypatch.setattr("streamvec.models.model.FULL_SIZE", 1)  # its text is Wikipedia, and has those defaults
        shutil.rmtree("corpus")
        shutil.rmtree("run")
        Path("wiki.lmdb").unlink()
    elif name == "0.1/models":
        run = streamvec.train("corpus", "spvec-run", streamvec.SPVEC(dim=64, atom_dim=16), sample=0, workers=1)
        streamvec.export(run, "codes.lmdb")
    elif name == "0.1/gensim":
        pytest.importorskip("gensim")
    run_examples(RELEASED[name], texts=["violin piano", "king queen", "tiger"], labels=["music", "court", "cats"])


@pytest.mark.parametrize("name", ONLY_PARSED)
def test_the_other_commands_parse(name):
    parse_commands(RELEASED[name])
