import base64
import json
import re
import shutil

import numpy as np
import pytest
from support import cli, make_store, python

import streamvec
from streamvec.reporting import browser
from streamvec.reporting.charts import count_nonzeros

HOSTILE = [
    "<script>alert(1)</script>",
    "</script><img src=//127.0.0.1:9/x onerror=alert(2)>",
    "<!--",
    "&amp;",
    "{{7*7}}",
    "$\\broken$",
    "__proto__",
    "\x01\u2028\uffff",
    "שלום",
    "漢字",
    "w" * 500,
]


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def search(page, word):
    page.fill("#search", word)
    page.press("#search", "Enter")


@pytest.fixture(scope="module")
def of_run(topics, topics_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "pairs.txt").write_text("t0w0 t0w1 9\nt1w0 t1w1 8\nt0w0 t1w0 1\nt2w0 t3w0 2")
    options = (
        "--similarity",
        folder / "pairs.txt",
        "--coherence",
        topics.path,
        "--words",
        "T0w0,t1w0",
        "--words",
        "t2w0",
    )
    result = json.loads(cli("report", topics_run.path, "-o", folder / "run.html", *options, "--json").stdout)
    assert result == {"path": str(folder / "run.html"), "bytes": (folder / "run.html").stat().st_size}
    return folder / "run.html"


@pytest.mark.parametrize("width", [1280, 360])
def test_searching_and_clicking_show_what_the_store_says(visit, of_run, topics_store, width):
    page, store = visit(of_run, width), streamvec.open(topics_store)
    search(page, "T3W7")
    dims = [part.dim for part in store.explain("t3w7")]
    assert texts(page, "#word") == ["t3w7"]
    assert texts(page, "#word-dimensions .number") == list(map(str, dims))

    page.click("nav a")
    page.locator("#word-dimensions button").nth(1).click()
    top = [word for word, _ in store.top_words(dims[1], 40)]
    assert texts(page, "#dimension") == [f"Dimension {dims[1]}"]
    assert texts(page, "#dimension-words bdi") == top

    page.locator("#dimension-words button").filter(has_not_text="t3w7").first.click()
    assert texts(page, "#word") == [next(word for word in top if word != "t3w7")]
    page.go_back()
    page.wait_for_function("() => document.getElementById('word').textContent === 't3w7'")

    page.click("#all")
    assert page.locator("#word-dimensions li").count() == store.dim
    search(page, "t3w")
    assert "Not among the 160 words" in page.inner_text("#word-facts")
    assert {word[:3] for word in texts(page, "#suggestions button")} == {"t3w"}
    page.fill("#search", "")
    page.type("#search", "t3w7x")
    assert texts(page, "#word") == ["t3w7x"]
    page.go_back()
    page.wait_for_function("() => document.getElementById('word').textContent === 't3w'")


def test_a_run_has_every_chart_and_its_scores(visit, of_run, topics_run):
    page = visit(of_run)
    counts = {
        part: page.locator(f"#{part} img").count() for part in ("codes", "sparsity", "training", "scores", "footprint")
    }
    assert counts == {"codes": 1, "sparsity": 2, "training": 4, "scores": 1, "footprint": 1}
    heat_map = base64.b64decode(page.get_attribute("#codes img", "src").partition(",")[2]).decode()
    assert re.findall(r">(t\dw\d+)<", heat_map) == ["t0w0", "t1w0", "t2w0"]
    spearman = streamvec.evaluate(topics_run, similarity=of_run.with_name("pairs.txt"))["similarity"]["pairs"][
        "spearman"
    ]
    assert f"{spearman:.1f}" in page.locator("tr", has_text="pairs: Spearman").inner_text()


def test_words_stay_text(visit, tmp_path):
    vectors = np.random.default_rng(0).standard_normal((len(HOSTILE), 6))
    vectors[-1] = vectors[:, 0] = 0
    store = make_store(tmp_path / "<b>&", vectors, HOSTILE)
    page = visit(streamvec.report(store.path, tmp_path / "page.html", words=HOSTILE), 360)
    assert texts(page, "h1") == ["<b>&"]
    for word in HOSTILE:
        search(page, word)
        assert texts(page, "#word") == [word]
        assert page.locator("#word-dimensions li").count() == len(store[word].values)
        if word != HOSTILE[-1]:
            firsts = (page.locator(f"#{name} button").first for name in ("word-dimensions", "dimension-words"))
            assert len({each.get_attribute("class") for each in firsts}) == 1  # the same sign
    page.click("#all")
    page.locator("#word-dimensions button").nth(1).click()
    assert sorted(texts(page, "#dimension-words bdi")) == sorted(HOSTILE[:-1])
    assert page.locator("#dimension-words .negative").count() == (vectors[:, 1] < 0).sum()
    assert page.locator("script").count() == 2
    assert page.locator("#dimensions img").count() == 0


def test_a_large_store_is_cut_to_a_bounded_page_that_says_so(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "COMMON", 50)
    monkeypatch.setattr(browser, "_WORD_VALUES", 51 * 8)
    store = make_store(tmp_path / "store", np.random.default_rng(0).standard_normal((200, 20)))
    *_, other, rare = store
    page = visit(streamvec.report(store.path, tmp_path / "page.html", words=rare))
    assert len(base64.b64decode(json.loads(page.text_content("#data"))["vectors"]["steps"])) == 51 * 8
    assert "the 50 most frequent of the 200 words" in " ".join(page.inner_text("#coverage").split())
    assert "20 non-zeros; the 8 largest" in page.inner_text("#word-facts")
    assert texts(page, "#word-dimensions .number") == [str(part.dim) for part in store.explain(rare, k=8)]
    search(page, other)
    assert "Not among" in page.inner_text("#word-facts")


def test_the_census_counts_every_word(tmp_path):
    vectors = np.arange(12) < np.where(np.arange(300) < 10, 9, 2)[:, None]
    census = count_nonzeros(make_store(tmp_path / "store", vectors).path)
    np.testing.assert_allclose(census.use, vectors.mean(axis=0))
    assert census.sizes[:, 0].tolist() == [9, 9, 9]
    assert (census.sizes[:, 1:] == 2).all()


def test_only_a_report_is_replaced_and_only_by_force(of_run, topics, topics_store, tmp_path):
    page, notes = shutil.copy(of_run, tmp_path), tmp_path / "notes.html"
    notes.write_text("mine")
    for source, output, options, message in (
        (topics_store, page, {}, "Add --force"),
        (topics_store, notes, {"force": True}, "not a streamvec report"),
        (topics_store, page, {"force": True, "words": "missing"}, "not in the vocabulary"),
        (topics, page, {"force": True}, "is a corpus"),
    ):
        with pytest.raises(streamvec.StreamvecError, match=message):
            streamvec.report(source, output, **options)
    assert notes.read_text() == "mine"
    assert (tmp_path / "run.html").read_bytes() == of_run.read_bytes()
    assert "keeps no training curves" in streamvec.report(topics_store, page, force=True).read_text()


def test_the_missing_extra_is_named():
    code = """
import sys, streamvec
sys.modules["matplotlib"] = None
try:
    streamvec.report("run", "page.html")
except streamvec.StreamvecError as error:
    print(error)
"""
    assert "streamvec[report]" in python(code)


def test_a_users_names_are_shown_as_text(visit, topics_store, tmp_path):
    dim, name = streamvec.open(topics_store).explain("t0w0")[0].dim, HOSTILE[1] + "w" * 100
    (tmp_path / "names").write_text(f"{dim}\t{name}")
    named = streamvec.export(topics_store, tmp_path / "store", names=tmp_path / "names")
    page = visit(streamvec.report(named, tmp_path / "page.html", words="t0w0"), 360)
    assert texts(page, "#word-dimensions b") == [f"{name}:"]
    assert texts(page, "#dimension-facts")[0].startswith(name)
