"""The page's views of words and dimensions, in a real browser and from file://."""

import json
import shlex

import numpy as np
import pytest
from playwright.sync_api import expect
from support import cli, make_store, planted_senses

import streamvec
from streamvec.analysis.report import browser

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


def numbers(page, selector):
    return [float(each.strip("<%")) for each in texts(page, selector)]


def shown(page):
    return tuple(texts(page, ".pane:visible, section:visible > h2"))


def address(page):
    return page.evaluate("location.hash")


def back(page, to):
    page.go_back()
    page.wait_for_function("to => location.hash === to", arg=to)


def top_of(page, selector):
    return page.locator(selector).evaluate("list => list.scrollTop")


@pytest.fixture(scope="module")
def store(topics_store):
    return streamvec.open(topics_store)


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    """A store alone, and its page: signed, with long lists, cased words, phrases and a number."""
    folder, words = tmp_path_factory.mktemp("signed"), ["Paris", "apple", "Apple", "New_York", "mercury", "85", "café"]
    vectors = np.random.default_rng(0).standard_normal((300, 100))
    store = make_store(folder / "store", vectors * (abs(vectors) > 0.5), [*words, *(f"w{n}" for n in range(293))])
    return store, streamvec.report(store.path, folder / "page.html")


@pytest.mark.parametrize("width", [1280, 360])
def test_searching_and_clicking_show_what_the_store_says(visit, of_run, store, width):
    page, parts = visit(of_run, width), store.explain("t3w7")
    search(page, "T3W7")
    assert texts(page, "#word") == ["t3w7"]
    assert numbers(page, "#word-dimensions .number") == [part.dim for part in parts]
    assert numbers(page, "#word-dimensions .note") == pytest.approx([100 * part.share for part in parts], abs=1.5)
    bars = page.locator("#word-dimensions a").evaluate_all("all => all.map(a => a.style.getPropertyValue('--length'))")
    assert [float(bar[:-1]) for bar in bars] == pytest.approx([100 * p.share / parts[0].share for p in parts], abs=1.5)

    page.locator("#word-dimensions a").nth(1).click()
    top = [word for word, _ in store.top_words(parts[1].dim, 40)]
    assert texts(page, "#dimension") == [f"Dimension {parts[1].dim}"]
    assert texts(page, "#dimension-words bdi") == top
    expect(page.locator("#dimension")).to_be_in_viewport()

    page.locator("#dimension-words a").filter(has_not_text="t3w7").first.click()
    assert texts(page, "#word") == [page.input_value("#search")] == [next(word for word in top if word != "t3w7")]
    expect(page.locator("#word")).to_be_in_viewport()


def test_every_view_opens_from_its_address_and_back_visits_each(visit, signed):
    page, seen = visit(signed[1]), []
    for step in (
        lambda: (page.fill("#search", ""), page.type("#search", "mercury\n")),
        lambda: page.locator("#word-dimensions a").nth(2).click(),
        lambda: page.locator("#word-dimensions input").first.uncheck(),
        lambda: page.locator("#neighbours .versus").first.click(),
        lambda: page.click("#to-dimensions"),
        lambda: page.type("#filter", "merc"),
        lambda: page.locator("#overview a").last.click(),
        lambda: search(page, "no & such=word#"),
        lambda: page.click("#to-codes"),
        lambda: page.click("#to-scores"),
    ):
        step()
        seen.append((address(page), shown(page)))
    assert len({text for _, text in seen}) == len(seen)
    for each, text in seen:
        assert shown(visit(signed[1], address=each)) == text
    for each, text in seen[-2::-1]:
        back(page, each)
        assert shown(page) == text
    assert (address(page), page.input_value("#search")) == ("#word=mercury", "mercury")


def test_a_wrong_address_shows_a_sound_view(visit, signed):
    page = visit(signed[1], address="#dim=100")
    assert "There is no dimension 100" in page.inner_text("#overview-facts")
    expect(page.locator("#dimension-pane")).to_be_hidden()
    search(page, "100")
    assert "Dimensions run from 0 to 99" in page.inner_text("main")
    assert texts(visit(signed[1], address="#word=C++"), "#unknown") == ["C++"]
    assert texts(visit(signed[1], address="#word=paris&dim=-1&off=x,,1e9&%"), "#word") == ["Paris"]


def test_neighbours_are_the_stores_with_and_without_a_dimension(visit, signed):
    store, page = signed[0], visit(signed[1], address="#word=mercury")
    found = []
    for without in ([], [store.explain("mercury")[0].dim]):
        page.locator("#word-dimensions input").first.set_checked(not without)
        cosines = dict(store.similar("mercury", len(store), without=without))
        found.append(words := texts(page, "#neighbours bdi"))
        assert numbers(page, "#neighbours .note") == pytest.approx([cosines[word] for word in words], abs=0.01)
        assert [cosines[word] for word in words] == pytest.approx(list(cosines.values())[:30], abs=0.005)
    assert set(texts(page, "#neighbours .new")) == set(found[1]) - set(found[0]) != set()
    page.click("#all-on")
    assert texts(page, "#neighbours bdi") == found[0]


def test_two_words_show_what_they_share_and_what_they_do_not(visit, signed):
    store, page = signed[0], visit(signed[1], address="#word=apple")
    page.type(".other:visible", "Apple\n")
    first, second = (set(store[word].indices.tolist()) for word in ("apple", "Apple"))
    for name, dims in (("shared", first & second), ("only-first", first - second), ("only-second", second - first)):
        assert set(numbers(page, f"#{name} .number")) == dims
    assert numbers(page, "#shared .number")[0] == store.explain("apple", "Apple")[0].dim
    assert float(page.inner_text("#pair-facts").split()[1]) == pytest.approx(
        store.similarity("apple", "Apple"), abs=0.01
    )


def test_a_search_finds_cased_words_phrases_and_dimensions(visit, signed):
    page = visit(signed[1])
    for typed, word in {"paris": "Paris", "Apple": "Apple", "APPLE": "apple", " new york": "New_York"}.items():
        search(page, typed)
        assert page.inner_text("#word") == word
    page.fill("#search", "york")
    assert texts(page, "#suggestions a") == ["New_York"]
    page.fill("#search", "85")
    assert texts(page, "#suggestions a") == ["Dimension 85", "85"]
    page.press("#search", "Enter")
    assert page.inner_text("#dimension") == "Dimension 85"
    expect(page.locator("#overview [aria-current]")).to_be_in_viewport()
    used = signed[0].matrix()[:, [85]].nnz
    assert f"{used} of 300 words use it. These are the 40 strongest." in page.inner_text("#dimension-facts")
    assert page.locator("#dimension-words .negative").count() == 20


def test_an_unknown_word_gets_near_spellings_and_no_dimension(visit, signed):
    page = visit(signed[1])
    for typed, near in {"mecrury": ["mercury"], "cafe": ["café"], "new yrok": ["New_York"], "zzzz": []}.items():
        search(page, typed)
        assert texts(page, "#near a") == near
        assert page.locator(".pane:visible").count() == 1
    page = visit(signed[1], address="#word=apple&with=parris")
    page.click("#near a")
    assert page.inner_text("#pair") == "apple and Paris"


def test_the_overview_groups_related_dimensions_and_filters_them(visit, tmp_path):
    random = np.random.default_rng(0)
    topic_of = random.permutation(24) % 4
    vectors = (np.arange(400)[:, None] % 4 == topic_of) * random.random((400, 24)) ** 3
    (tmp_path / "names").write_text("5\tString instruments")
    store = make_store(tmp_path / "plain", vectors, [f"{'abcd'[n % 4]}{n}" for n in range(400)])
    named = streamvec.export(store.path, tmp_path / "store", names=tmp_path / "names")
    page = visit(streamvec.report(named, tmp_path / "page.html"), address="#dim=5")
    order = np.array(numbers(page, "#overview .number"), int)
    assert sorted(order) == list(range(24))
    assert (np.diff(topic_of[order].reshape(4, 6)) == 0).all()
    assert numbers(page, "#overview .group .number") == order[::6].tolist()
    assert [topic_of[int(dim)] for dim in numbers(page, "#related .number")] == [topic_of[5]] * 3
    page.fill("#filter", "B")
    assert sorted(numbers(page, "#overview .number")) == np.flatnonzero(topic_of == 1).tolist()
    [(top, _)] = store.top_words(5, 1)
    page.fill("#filter", f"{top} ")
    assert set(texts(page, "#overview .hit")) == {top}
    page.fill("#filter", "string inst")
    assert texts(page, "#overview b") == ["String instruments:"]
    assert page.locator("#overview li").count() == 1


def test_clicks_and_back_keep_the_scroll_positions(visit, signed):
    page = visit(signed[1], address="#word=mercury")
    page.locator("#word-dimensions a").nth(45).click()
    word = page.locator("#dimension-words a").nth(35)
    word.scroll_into_view_if_needed()
    start, name = address(page), word.locator("bdi").inner_text()
    tops = top_of(page, "#word-dimensions"), top_of(page, "#dimension-words")
    assert min(tops) > 100
    word.dblclick()
    assert (page.inner_text("#word"), top_of(page, "#dimension-words")) == (name, tops[1])
    between, name = address(page), texts(page, "#neighbours bdi")[3]
    page.locator("#neighbours .line").nth(3).dblclick()
    assert page.inner_text("#word") == name
    back(page, between)
    back(page, start)
    assert (top_of(page, "#word-dimensions"), top_of(page, "#dimension-words")) == tops


def test_a_switch_a_reload_and_another_tab_keep_the_scroll_position(visit, signed):
    page = visit(signed[1], address="#word=mercury")
    (box := page.locator("#word-dimensions input").nth(40)).scroll_into_view_if_needed()
    top = top_of(page, "#word-dimensions")
    for step in box.uncheck, page.reload, lambda: (page.click("#to-codes"), page.click("#to-words")):
        step()
        assert top_of(page, "#word-dimensions") == top > 100


def test_quick_clicks_and_a_second_search_all_count(visit, signed):
    page = visit(signed[1], address="#dim=5")
    page.click("#next", click_count=4)
    assert address(page) == "#dim=9"
    page.click("#search")
    page.keyboard.type("apple\nparis\n")
    assert address(page) == "#word=Paris"
    page.click("#word")
    page.click("#search")
    page.keyboard.type("mercury\n")
    assert address(page) == "#word=mercury"


def test_a_phone_shows_the_answer(visit, signed):
    expect(visit(signed[1], 360, "#dim=85").locator("#dimension-words a").first).to_be_in_viewport()
    expect(visit(signed[1], 360, "#scores").locator("nav")).to_be_in_viewport()
    page = visit(signed[1], 360, "#word=mercury")
    page.locator("#word-dimensions input").first.uncheck()
    expect(page.locator("#neighbours a").first).to_be_in_viewport()
    search(page, "85")
    expect(page.locator("#dimension-words a").first).to_be_in_viewport()


def test_back_returns_to_the_same_place_on_a_phone(visit, signed):
    page = visit(signed[1], 360, "#word=mercury")
    (word := page.locator("#dimension-words a").nth(2)).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    word.click()
    assert page.evaluate("scrollY") < place
    back(page, "#word=mercury")
    assert page.evaluate("scrollY") == place


@pytest.mark.parametrize(("start", "name"), [("#word=mercury", "word-dimensions"), ("#dimensions", "overview")])
def test_the_keyboard_reaches_a_dimensions_words_and_keeps_its_focus(visit, signed, start, name):
    page = visit(signed[1], address=start)
    page.locator(f"#{name} a").first.focus()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(third := page.locator(f"#{name} a").nth(2)).to_be_focused()
    assert page.inner_text("#dimension") == f"Dimension {third.get_attribute('data-dim')}"
    for _ in range(5):
        if not page.locator("#dimension-words :focus").count():
            page.keyboard.press("Tab")
    word = page.inner_text("#dimension-words :focus bdi")
    page.keyboard.press("Enter")
    assert page.inner_text("#word") == page.inner_text("#dimension-words :focus bdi") == word
    page.locator("#neighbours .versus").first.press("Enter")
    expect(page.locator("#pair")).to_be_focused()


@pytest.mark.parametrize("width", [320, 720, 768, 1000])
def test_no_view_overflows_sideways(visit, of_run, signed, width):
    views = "word=t0w0&off=1 word=t0w0&with=t0w1 word=x dimensions codes sparsity training scores footprint"
    for page in visit(of_run, width), visit(signed[1], width):
        for view in (*views.split(), "word=mercury", "word=New_York&with=mercury"):
            page.evaluate("view => location.hash = view", view)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, view


def test_the_heat_map_has_numbers_and_a_scale(visit, of_run, store):
    page = visit(of_run, 320, "#codes")
    words = ["t0w0", "t1w0", "t2w0"]
    assert texts(page, ".heat thead bdi") == words
    dims = list(dict.fromkeys(part.dim for word in words for part in store.explain(word, k=3)))
    assert numbers(page, ".heat .number") == dims
    colours = "all => all.map(each => getComputedStyle(each).backgroundColor)"
    scale, cells = (page.locator(each).evaluate_all(colours) for each in ("#scale span", ".heat tbody td"))
    shades = np.array([scale.index(cell) for cell in cells]).reshape(len(dims), 3)
    vectors = store.matrix(words).toarray()
    shares = (vectors**2 / (vectors**2).sum(axis=1, keepdims=True))[:, dims].T
    assert (shades == np.searchsorted([0, 0.01, 0.03, 0.1, 0.3], shares)).all()


def test_words_stay_text(visit, tmp_path):
    vectors = np.random.default_rng(0).standard_normal((len(HOSTILE), 6))
    vectors[-1] = vectors[:, 0] = 0
    (tmp_path / "names").write_text(f"1\t{(name := HOSTILE[1] + 'w' * 100)}")
    store = make_store(tmp_path / "plain", vectors, HOSTILE)
    named = streamvec.export(store.path, tmp_path / "<b>&", names=tmp_path / "names")
    page = visit(streamvec.report(named, tmp_path / "page.html", words=HOSTILE), 320)
    assert texts(page, "h1") == ["<b>&"]
    for word in HOSTILE:
        search(page, word)
        page.reload()
        assert texts(page, "#word") == [word]
        assert page.locator("#word-dimensions li").count() == len(store[word].values)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        if word != HOSTILE[-1]:
            is_negative = page.locator("#word-dimensions [aria-current].negative").count()
            assert page.locator("#dimension-words .start .negative").count() == is_negative
    search(page, "1")
    assert texts(page, "#dimension") == [f"Dimension 1: {name}"]
    assert sorted(texts(page, "#dimension-words bdi")) == sorted(HOSTILE[:-1])
    assert page.locator("#dimension-words .negative").count() == (vectors[:, 1] < 0).sum()
    assert texts(page, ".heat thead bdi") == HOSTILE
    assert page.locator("script").count() == 3
    assert page.locator("#explore img, #heat-map img").count() == 0


def test_a_large_store_is_cut_to_a_bounded_page_that_says_so(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "COMMON", 50)
    monkeypatch.setattr(browser, "_DATA_BYTES", 9000)
    store = make_store(tmp_path / "store", np.random.default_rng(0).standard_normal((200, 20)))
    *_, other, rare = store
    page = visit(streamvec.report(store.path, tmp_path / "page.html", words=rare))
    assert 9000 - 51 * 4 < len(page.text_content("#data")) <= 9000
    assert "the 50 most frequent of the 200 words" in page.inner_text("#coverage")
    dims = numbers(page, "#word-dimensions .number")
    assert f"20 non-zeros; the {len(dims)} largest" in page.inner_text("#word-facts")
    assert dims == [part.dim for part in store.explain(rare, k=len(dims))]
    for word in other, "it's$(a)`word`":
        search(page, word)
        assert "Not among the 51 words" in page.inner_text("main")
        assert shlex.split(page.inner_text("[data-view=unknown] code")) == [f"--words={word}"]
    search(page, "1,000")
    assert 'words=["1,000"]' in page.inner_text("#rarer")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    store = planted_senses(folder / "store")
    return store, streamvec.report(store.path, folder / "page.html")


def test_a_words_senses_are_the_stores_and_lead_to_their_neighbours(visit, planted):
    store, page = planted[0], visit(planted[1], address="#word=mercury")
    senses = store.senses("mercury", 20)
    assert numbers(page, "#senses .note") == pytest.approx([100 * sense.share for sense in senses], abs=1)
    for row, sense in zip(page.locator("#senses a").all(), senses, strict=True):
        assert set(row.locator("bdi").all_text_contents()) < set(sense.words)
        row.click()
        assert set(texts(page, "#neighbours bdi")[:7]) < set(sense.words)
    for word in "a3", "piano":
        search(page, word)
        expect(page.locator("#senses-heading")).to_be_hidden()


def test_a_filter_lists_where_a_word_is_strong_with_the_true_top_words(visit, signed):
    store, page = signed[0], visit(signed[1], address="#filter=mercury")
    parts = {part.dim: part for part in store.explain("mercury", top=3)}
    dims = numbers(page, "#overview .number")
    assert set(dims) >= {dim for dim, part in parts.items() if part.share > 0.011}
    shares = [100 * parts[dim].share for dim in dims]
    assert numbers(page, "#overview .note") == pytest.approx(shares, abs=1)
    assert shares == pytest.approx(sorted(shares, reverse=True), abs=0.01)
    for row, dim in zip(page.locator("#overview a").all(), dims, strict=True):
        assert row.locator("bdi").all_text_contents()[:3] == parts[dim].words


@pytest.mark.parametrize("scroll", [150, 300])
def test_a_phone_scrolls_to_a_comparison(visit, signed, scroll):
    page = visit(signed[1], 360, "#word=mercury")
    page.evaluate("by => scrollBy(0, document.querySelector('.pane').getBoundingClientRect().top + by)", scroll)
    page.locator("#neighbours .versus").first.click()
    expect(page.locator("#pair")).to_be_in_viewport()
    expect(page.locator("#shared a").first).to_be_in_viewport()


def test_a_search_for_two_words_finds_the_phrase_or_compares_them(visit, signed):
    page = visit(signed[1])
    for typed, found in {
        "new york": "#word=New_York",
        "apple paris": "#word=apple&with=Paris",
        "apple, paris": "#word=apple&with=Paris",
        "apple vs mercury": "#word=apple&with=mercury",
        "new york paris": "#word=New_York&with=Paris",
        "apple parris": "#word=apple&with=parris",
    }.items():
        search(page, typed)
        assert address(page) == found
    assert texts(page, "#near a") == ["Paris"]
    search(page, "apple paris mercury")
    assert "two words to compare them" in page.inner_text("main")
    expect(page.locator("#rarer-advice")).to_have_attribute("hidden", "")


def test_the_focus_and_the_title_follow_the_view(visit, signed):
    page = visit(signed[1], address="#word=mercury")
    for control, heading, title in (
        ("#to-scores", "Scores", "Scores"),
        ("#to-dimensions", "Dimensions", "Dimensions"),
        ("#suggestions a", page.inner_text("#suggestions a"), page.inner_text("#suggestions a")),
        ("#to-codes", "Codes", "Codes"),
    ):
        page.locator(control).first.press("Enter")
        assert (texts(page, "h2:focus"), page.title().split(" · ")[0]) == ([heading], title)
    page = visit(signed[1], address="#dim=85")
    page.press("#next", "Enter")
    assert page.title().startswith("Dimension 86 · ")
    expect(page.locator("#next")).to_be_focused()


def test_weak_dimensions_and_twins_are_marked_as_dims_marks_them(visit, tmp_path):
    vectors = np.zeros((60, 8))
    vectors[:, :6] = np.repeat(np.eye(6), 10, axis=0)
    vectors[:, 6] = vectors[:, 0]
    vectors[:3, 7] = 0.1
    store = make_store(tmp_path / "store", vectors)
    expected = ["twin", None, None, None, None, None, "twin", "weak"]
    assert [each["mark"] for each in json.loads(cli("dims", store.path, "--json").stdout)["results"]] == expected
    printed = cli("dims", store.path, 1, 7)
    assert [line.split("\t")[2] for line in printed.stdout.splitlines()] == ["", "weak"]
    assert "another seed" in printed.stderr

    page = visit(streamvec.report(store.path, tmp_path / "page.html"), address="#dim=7")
    for dim, mark in enumerate(expected):
        assert texts(page, f"#overview [data-dim='{dim}'] .mark") == ([mark] if mark else [])
    assert "another seed" in page.inner_text("#dimension-mark")
    page.click("#next")
    assert "A twin shares" in page.inner_text("#dimension-mark")
    page.click("#next")
    expect(page.locator("#dimension-mark")).to_be_hidden()
