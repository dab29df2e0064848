"""The examples of the README and the docs."""

import bz2
import csv
import glob
import re
import shlex
import shutil
import signal
from importlib.util import find_spec

import numpy as np
import pytest
import typer
from support import ROOT, topic_agreement
from typer.testing import CliRunner

import streamvec
from streamvec.cli.help import EXAMPLES
from streamvec.cli.main import app
from streamvec.config.models import MODELS
from streamvec.models.recipes import RULES

PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))}
OPTIONAL = "gensim", "spacy", "torch"  # an example that first imports one of these runs only where it is installed
SPEECH = "railroad energy she her woman he his man", "tariff treaty spain ratified congress"
PAGE = "<page><title>{}</title><ns>0</ns><revision><text>{}</text></revision></page>"
TOPICS = "violin piano cello opera", "king queen man woman", "jaguar tiger mercury apple", "paris france rome italy"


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
    (folder / "wordsim353.tsv").write_text("violin\tpiano\t9\nking\tqueen\t8\ntiger\trome\t1")
    corpus = streamvec.encode(folder / "texts", folder / "corpus", workers=1)
    streamvec.train(corpus, folder / "run", sample=0, workers=1)
    for name in ("wiki.lmdb", "gensim.bin", "glove.txt"):
        streamvec.export(folder / "run", folder / name)

    def paragraph(number):
        return " ".join([*random.choice(f"{SPEECH[number % 2]} {TOPICS[number % 4]}".split(), 30), "climate change"])

    with (folder / "speeches.csv").open("w", newline="") as file:
        speeches = ((year, "\n".join(map(paragraph, range(8)))) for year in range(1800, 2030, 2))
        csv.writer(file).writerows([("year", "text"), *speeches])
    (folder / "names.tsv").write_text("283\tfemale\n")
    (folder / "reviews.txt").write_text("酒店的早餐很丰富，房间也干净。\n" * 300, "utf-8")
    pages = "".join(PAGE.format(number, paragraph(number)) for number in range(100))
    dump = f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">{pages}</mediawiki>'
    (folder / "enwiki-latest-pages-articles1.xml.bz2").write_bytes(bz2.compress(dump.encode()))
    return folder


@pytest.fixture
def as_reader(readers_files, tmp_path, monkeypatch):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *arguments: signal.SIG_DFL)  # a command would keep pytest's handlers


def run(arguments):
    expanded = [name for each in arguments for name in ("*" in each and glob.glob(each)) or [each]]
    result = CliRunner().invoke(app, expanded, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("page", [page for page in PAGES if page not in ("clusters", "development") and blocks(page)])
def test_a_pages_examples_run(page, as_reader):
    names = {}
    for language, block in blocks(page):
        if language == "python" and all(find_spec(name) for name in OPTIONAL if block.startswith(f"import {name}")):
            exec(block, names)
        for arguments in commands(block):
            if arguments != ["demo"]:  # which has a test of its own
                run(arguments)


def test_a_clusters_commands_parse():
    found = [arguments for _, block in blocks("clusters") for arguments in commands(block)]
    assert found
    for name, *arguments in found:
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_each_commands_help_has_examples_that_run(as_reader):
    assert EXAMPLES.keys() == typer.main.get_command(app).commands.keys()
    for name, examples in EXAMPLES.items():
        shown = run([name, "--help"])
        assert f"$ streamvec {name} " in shown
        assert not re.search(r"<(bool|str|path|list)|\{[A-Z]", shown)
        for arguments in examples if name != "demo" else ():
            run([name, *shlex.split(arguments)])


def test_the_help_of_build_begins_with_the_options_that_matter(as_reader):
    options = re.findall(r"(?m)^\W+(--[\w-]+)", run(["build", "--help"]))
    assert {"--output", "--field", "--dim", "--min-count", "--memory"} <= set(options[:8])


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
