"""Running the examples of a manual, among the files that it takes its reader to have."""

import bz2
import csv
import glob
import json
import re
import shlex
import shutil
import signal
from importlib.util import find_spec

import numpy as np
import pytest
import typer
from support import ROOT
from typer.testing import CliRunner

import streamvec
from streamvec.cli.main import program
from streamvec.system import machine

PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))}
OPTIONAL = "gensim", "spacy", "torch"  # an example may begin by importing one of these
SPEECH = "railroad energy she her woman he his man", "tariff treaty spain ratified congress"
PAGE = "<page><title>{}</title><ns>0</ns><revision><text>{}</text></revision></page>"
TOPICS = "violin piano cello opera", "king queen man woman", "jaguar tiger mercury apple", "paris france rome italy"


def examples(page):
    """A page's examples in order: Python as a string, and a streamvec command as a list of its arguments."""
    found = []
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()):
        if language == "python":
            found.append(block)
        found += [shlex.split(line, comments=True) for line in re.findall(r"(?m)^(?:\$ )?streamvec (.*)", block)]
    return found


@pytest.fixture(scope="session")
def readers_files(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("reader"), np.random.default_rng(0)
    for name in ("texts", "news"):
        lines = (
            " ".join(f"{w}{n or ''}" for w in TOPICS[i % 4].split() for n in random.integers(9, size=3))
            for i in range(3400)
        )
        (folder / name).mkdir()
        (folder / name / "wiki.txt").write_text("\n".join([*lines, *[SPEECH[1]] * 50]))
    (folder / "questions-words.txt").write_text(": family\nman king woman queen")
    (folder / "wordsim353.tsv").write_text("violin\tpiano\t9\nking\tqueen\t8\ntiger\trome\t1")
    corpus = streamvec.encode(folder / "texts", folder / "corpus", workers=1)
    streamvec.train(corpus, folder / "run", streamvec.SparseCBOW(dim=300), epochs=5, sample=0, workers=1)
    for name in ("wiki.lmdb", "gensim.bin", "glove.txt"):
        streamvec.export(folder / "run", folder / name)

    def paragraph(number):
        return " ".join([*random.choice(f"{SPEECH[number % 2]} {TOPICS[number % 4]}".split(), 30), "climate change"])

    with (folder / "speeches.csv").open("w", newline="") as file:
        speeches = (
            (year, f"President {year // 8}", ("Whig", "Tory")[year // 8 % 2], "\n".join(map(paragraph, range(8))))
            for year in range(1800, 2030)
        )
        csv.writer(file).writerows([("year", "president", "party", "text"), *speeches])
    (folder / "names.tsv").write_text("3\tfemale\n")
    records = [{"text": paragraph(number), "date": "2021-05-01", "from": "Ann"} for number in range(1300)]
    (folder / "reviews").mkdir()
    (folder / "reviews" / "part-0.jsonl").write_text("\n".join(map(json.dumps, records)))
    (folder / "result.json").write_text(json.dumps({"messages": records}))
    (folder / "reviews.txt").write_text("酒店的早餐很丰富，房间也干净。\n" * 5000, "utf-8")
    pages = "".join(PAGE.format(number, paragraph(number)) for number in range(1300))
    dump = f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/">{pages}</mediawiki>'
    (folder / "enwiki-latest-pages-articles1.xml.bz2").write_bytes(bz2.compress(dump.encode()))
    return folder


@pytest.fixture
def as_reader(readers_files, tmp_path, monkeypatch):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(machine, "cpu_count", lambda: 1)  # to start workers takes longer than these small jobs do
    monkeypatch.setattr(signal, "signal", lambda *arguments: signal.SIG_DFL)  # a command would keep pytest's handlers


def run(arguments):
    expanded = [name for each in arguments for name in ("*" in each and glob.glob(each)) or [each]]
    result = CliRunner().invoke(program(), expanded, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def run_examples(page, **names):
    """Run all that can run here. If one cannot, the test counts as skipped, and says why."""
    missing = []
    for example in examples(page):
        if isinstance(example, str):
            absent = [name for name in OPTIONAL if example.startswith(f"import {name}") and not find_spec(name)]
            missing += absent
            if not absent:
                exec(example, names)
        elif example != ["demo"]:  # which has a test of its own
            run(example)
    if missing:
        pytest.skip(f"{page.name}: the examples that need {' or '.join(missing)} did not run, and the others passed")


def parse_commands(page):
    commands = [example for example in examples(page) if isinstance(example, list)]
    assert commands
    for name, *arguments in commands:
        typer.main.get_command(program()).commands[name].make_context(name, arguments)
