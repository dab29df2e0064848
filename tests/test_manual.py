"""The examples of the README and the docs."""

import re
import shlex
import shutil
import signal

import numpy as np
import pytest
import typer
from support import ROOT, topic_agreement
from typer.testing import CliRunner

import streamvec
from streamvec.cli.main import app
from streamvec.models.recipes import RULES
from streamvec.options.models import MODELS

PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
# These need a cluster, a job scheduler or a download, so their commands are only parsed.
ELSEWHERE = {"clusters", "inputs", "large-corpora", "questions"}
TOPICS = "violin piano cello opera", "king queen man woman", "jaguar tiger cat dog", "paris france rome italy"


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", PAGES[page].read_text())


def commands(block):
    return [shlex.split(line, comments=True) for line in re.findall(r"(?m)^(?:\$ )?streamvec (.*)", block)]


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    for name in ("texts", "news"):
        lines = (
            " ".join(f"{w}{n or ''}" for w in TOPICS[i % 4].split() for n in random.integers(9, size=3))
            for i in range(900)
        )
        (folder / name).mkdir()
        (folder / name / "wiki.txt").write_text("\n".join(lines))
    (folder / "questions-words.txt").write_text(": family\nman king woman queen")
    (folder / "wordsim353.tsv").write_text("violin\tpiano\t9\nking\tqueen\t8\ncat\trome\t1")
    corpus = streamvec.encode(folder / "texts", folder / "corpus", workers=1)
    for name, model in {"run": streamvec.SparseCBOW(), "spvec-run": streamvec.SPVEC(dim=64, atom_dim=16)}.items():
        streamvec.train(corpus, folder / name, model, sample=0, workers=1)
    for run, name in (("run", "wiki.lmdb"), ("run", "gensim.bin"), ("spvec-run", "codes.lmdb")):
        streamvec.export(folder / run, folder / name)
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in {*ELSEWHERE, "development", "installing"} and blocks(page)]
)
def test_a_pages_examples_run(page, readers_files, tmp_path, monkeypatch):
    if page == "gensim":
        pytest.importorskip("gensim")
    for name in ("texts", "news") if page == "README" else ("",):
        shutil.copytree(readers_files / name, tmp_path / name, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *arguments: signal.SIG_DFL)  # a command would keep pytest's handlers
    names = {"texts": ["violin piano", "king queen", "cat dog"], "labels": ["music", "court", "pets"]}
    for language, block in blocks(page):
        if language == "python":
            exec(block, names)
        for arguments in commands(block):
            if arguments != ["demo"]:  # which has a test of its own
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", sorted(ELSEWHERE))
def test_the_other_commands_parse(page):
    found = [arguments for _, block in blocks(page) for arguments in commands(block)]
    assert found
    for name, *arguments in found:
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_the_example_of_a_new_model_learns(topics, tmp_path, monkeypatch):
    [(_, block)] = blocks("development")
    exec(block, names := {"__name__": "support"})
    monkeypatch.setitem(MODELS, "top-k", names["TopK"])
    monkeypatch.setitem(RULES, names["TopK"], (names["TopKRule"],))
    run = streamvec.train(topics, tmp_path / "run", names["TopK"](dim=40, keep=10), sample=0, workers=1)
    assert streamvec.info(run)["sparsity"] == 0.75
    assert topic_agreement(streamvec.export(run, tmp_path / "store")) > 0.95


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
