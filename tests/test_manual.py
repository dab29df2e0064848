"""The examples of the README and the docs."""

import re
import shlex

import pytest
import typer
from manual import PAGES, examples, parse_commands, run, run_examples
from support import topic_agreement

import streamvec
from streamvec.cli.help import EXAMPLES
from streamvec.cli.main import program
from streamvec.models.catalog import MODELS, RULES


@pytest.mark.parametrize(
    "page", [name for name, page in PAGES.items() if name not in ("clusters", "development") and examples(page)]
)
def test_a_pages_examples_run(page, as_reader):
    run_examples(PAGES[page])


def test_a_clusters_commands_parse():
    parse_commands(PAGES["clusters"])


def test_each_commands_help_has_examples_that_run(as_reader):
    assert EXAMPLES.keys() == typer.main.get_command(program()).commands.keys()
    for name, lines in EXAMPLES.items():
        shown = run([name, "--help"])
        assert f"$ streamvec {name} " in shown
        assert not re.search(r"<(bool|str|path|list)|\{[A-Z]", shown)
        for arguments in lines if name != "demo" else ():
            run([name, *shlex.split(arguments)])


def test_the_help_of_build_begins_with_the_options_that_matter(as_reader):
    options = re.findall(r"(?m)^\W+(--[\w-]+)", run(["build", "--help"]))
    assert {"--output", "--field", "--dim", "--min-count", "--memory"} <= set(options[:8])


def test_the_example_of_a_new_model_learns(topics, tmp_path, monkeypatch):
    [block] = examples(PAGES["development"])
    names = {"__name__": "support"}
    exec(block, names)
    monkeypatch.setitem(MODELS, "top-k", names["TopK"])
    monkeypatch.setitem(RULES, names["TopK"], {"default": names["TopKRule"]})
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
