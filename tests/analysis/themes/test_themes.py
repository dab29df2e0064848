import csv
import json
import tracemalloc

import numpy as np
import pandas
import pytest
from matplotlib.font_manager import fontManager
from support import cli, encode_lines, flip_byte, make_store, warnings_of

import streamvec
from streamvec.analysis.themes import themes as module
from streamvec.sklearn import SparseVectorizer


def themes(store, inputs, **options):
    return streamvec.themes(store, inputs, **{"workers": 1} | options)


def shares_in(path):
    return pandas.read_parquet(path).filter(regex=r"^\d").to_numpy()


def test_themes_are_ranked_by_what_they_tell_and_named_by_the_collections_words(store, text):
    texts = [f"{text(5)} {text(5)} {text(1 + number % 2)}".replace("t1w0", "t1w1") for number in range(40)]
    texts[7] = text(2)
    found = themes(store, texts, k=3)
    assert (found["documents"], found["empty"], found["unknown_tokens"]) == (40, 0, 0)
    results = {result["dim"]: result for result in found["results"]}
    assert set(list(results)[:2]) == {1, 2}  # although theme 5 is the largest
    assert results[1]["words"][0] == "t1w1"
    assert "t1w0" not in results[1]["words"]
    assert results[2]["examples"][0]["document"] == "7"
    assert results[2]["examples"][0]["text"] == texts[7]
    shares = streamvec.open(store).transform(texts, pooling="themes").toarray()
    assert results[1]["share"] == pytest.approx(shares[:, 1].mean())


def test_every_way_to_ask_gives_the_same_shares(store, text, tmp_path):
    texts = [f"{text(1, 2)} <a href='t6w0'>t1</a>w2", "", f"{text(3).upper()},\r\n\n{text(4)} unknown", "?", text(7)]
    assert themes(store, texts, output=tmp_path / "out.parquet")["empty"] == 2
    shares, vectors = shares_in(tmp_path / "out.parquet"), streamvec.open(store)
    assert shares.sum(axis=1) == pytest.approx([1, 0, 1, 0, 1])
    assert vectors.transform(texts, pooling="themes").toarray() == pytest.approx(shares, abs=1e-6)
    assert SparseVectorizer(store, pooling="themes").transform(texts[2:3]).toarray() == pytest.approx(shares[2:3])
    parts = vectors.explain_text(texts[0], pooling="themes")
    assert [part.share for part in parts] == pytest.approx(shares[0, [part.dim for part in parts]], abs=1e-6)
    assert sum(given for _, given in parts[0].text_words) == pytest.approx(shares[0].max())
    assert vectors.explain_text("", pooling="themes") == []


@pytest.mark.parametrize(
    "options", [{}, {"boundary": "paragraph"}, {"tokenizer": "whitespace"}, {"token_pattern": r"\w+"}], ids=str
)
def test_a_batch_is_split_and_its_phrases_joined_as_one_text_is(options, tmp_path, monkeypatch):
    monkeypatch.setattr(module.batches, "_HELD_VALUES", 1)
    monkeypatch.setattr("streamvec.store.bands.batch_words", lambda dim: 7)  # so that most words are not held
    random = np.random.default_rng(0)
    words = ["new york", "new york city", "café", "1,000", "don't", *(f"w{n}" for n in range(30))]
    corpus = encode_lines([" ".join(random.choice(words, 8)) for _ in range(600)], tmp_path, **options)
    corpus = streamvec.phrases(corpus, tmp_path / "joined", passes=2, workers=1)
    model = streamvec.SparseCBOW(dim=8, sparsity=0.6, spelling=False, dense_start=0)
    store = streamvec.export(
        streamvec.train(corpus, tmp_path / "run", model, epochs=3, sample=0, workers=1), tmp_path / "store"
    )
    assert "new_york" in streamvec.open(store)
    words += [
        "New\nYork",
        "new\n\nyork",
        "new",
        "york",
        "CAFE\u0301",
        "Don\u2019t",
        "(w1,\0w2)",
        "1,2,3",
        "\r",
        "x" * 300,
    ]
    texts = [" ".join(random.choice(words, size)) for size in random.integers(12, size=200)] + ["w1 new", "york w2"]
    themes(store, texts, output=tmp_path / "out.parquet")
    expected = streamvec.open(store).transform(texts, pooling="themes").toarray()
    assert shares_in(tmp_path / "out.parquet") == pytest.approx(expected, abs=1e-5)


def test_a_table_from_pandas_gives_what_its_file_does(store, text, table):
    rows = [(1990 + n, ["Whig", "Tory", ""][n % 3], text(n % 3, 5) if n != 9 else "") for n in range(45)]
    path, options = table(("year", "party", "body"), *rows), {"by": "party", "field": "body", "where": "year>=1995"}
    frame = pandas.read_csv(path)
    found = [themes(store, each, **options) for each in (path, [str(path)], frame, frame.to_dict("records"))]
    assert [each["documents"] for each in found] == [40] * 4
    assert len({json.dumps([result["groups"] for result in each["results"]]) for each in found}) == 1
    assert [group["group"] for group in found[2]["results"][0]["groups"]] == ["Tory", "Whig", None]
    example = found[2]["results"][0]["examples"][0]
    assert frame["body"].iloc[int(example["document"])] == example["text"]
    assert themes(store, frame["body"])["empty"] == 1


def test_workers_and_batches_change_nothing(store, text, table, monkeypatch):
    path = table(("year", "text"), *((1800 + n, text(n // 50, 7)) for n in range(200)))
    whole = themes(store, path, by="year")
    monkeypatch.setattr(module, "_BATCH_CHARACTERS", 2000)
    parts = themes(store, path, by="year")
    assert themes(store, path, by="year", workers=2) == parts
    for one, other in zip(whole["results"][:4], parts["results"], strict=False):
        assert (one["dim"], one["words"]) == (other["dim"], other["words"])
        assert [each["document"] for each in one["examples"]] == [each["document"] for each in other["examples"]]
        assert [group["high"] for group in one["groups"]] == pytest.approx([group["high"] for group in other["groups"]])


def test_memory_does_not_grow_with_the_documents(store, text, monkeypatch):
    monkeypatch.setattr(module, "_BATCH_CHARACTERS", 50_000)
    texts, peaks = [text(n % 12) for n in range(100)], []
    for count in (100, 2000, 10_000):  # the first loads the kernels
        tracemalloc.start()
        themes(store, (texts[n % 100] for n in range(count)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000


def test_the_command_prints_and_writes_and_draws(store, text, table, tmp_path):
    parties = "=Whig", "\x1b[2J$Tory$"
    path = table(("party", "text"), *((parties[n % 2], text(n % 2, 5)) for n in range(40)))
    outputs = "-o", tmp_path / "out.csv", "--plot", tmp_path / "out.svg"
    printed = cli("themes", store, path, "--by", "party", "--keep", "party", "-k", 2, "--headers", *outputs).stdout
    rows = list(csv.DictReader(printed.splitlines(), delimiter="\t"))
    leaders = {row["dim"]: row["group"] for row in rows if float(row["low"]) > 0.3 and row["beyond_chance"] == "true"}
    assert leaders == {"0": "=Whig", "1": "\\x1b[2J$Tory$"}
    written = pandas.read_csv(tmp_path / "out.csv")
    assert list(written) == ["document", "party", *streamvec.open(store).feature_names()]
    assert written.iloc[0, :2].tolist() == [f"{path}, line 2", "'=Whig"]
    assert all(label in (tmp_path / "out.svg").read_text() for label in ("$Tory$ (20)", rows[0]["words"][:10]))


@pytest.mark.parametrize("by", [None, "year", "day"])
def test_each_kind_of_picture_names_its_themes(store, text, by, tmp_path):
    rows = [
        {"year": 1900 + n if n else None, "day": f"2020-{n % 12 + 1}-{n % 28 + 1}", "text": text(n // 30)}
        for n in range(60)
    ]
    found = themes(store, rows, by=by, k=3, plot=tmp_path / "out.svg")
    drawn = (tmp_path / "out.svg").read_text()
    assert all(", ".join(result["words"][:2]) in drawn for result in found["results"])
    assert ("no value" in drawn) == (by == "year")


def test_letters_that_no_font_has_are_named_unless_a_browser_draws_them(store, text, tmp_path, monkeypatch):
    monkeypatch.setattr(fontManager, "ttflist", [font for font in fontManager.ttflist if "DejaVu" in font.name])
    rows, events = [{"party": "漢" * (n % 2), "text": text(n % 2)} for n in range(8)], []
    themes(store, rows, by="party", k=1, plot=tmp_path / "out.svg", progress=events.append)
    assert not warnings_of(events)
    themes(store, rows, by="party", k=1, plot=tmp_path / "out.png", progress=events.append)
    assert "no font has, such as 漢" in warnings_of(events)


def test_strings_lose_their_html_as_records_do(store):
    assert themes(store, ["t1w1<br />&gt; t1w2"])["unknown_tokens"] == 0


def test_what_was_skipped_is_counted(store, text, table, tmp_path):
    table(("text", "year"), (text(1), 1), ("", 2))
    (tmp_path / "README.md").touch()
    events = []
    themes(store, tmp_path, progress=events.append)
    assert streamvec.Notice("Skipped: files beside data (1), records without `text` (1).") in events


def test_an_output_is_replaced_only_by_force_and_only_if_it_is_ours(store, text, table, tmp_path):
    path, output = table(["text"], [text(1)]), tmp_path / "out.csv"
    themes(store, path, output=output)
    written = output.read_bytes()
    with pytest.raises(streamvec.StreamvecError, match="Add --force"):
        themes(store, path, output=output)
    with pytest.raises(streamvec.StreamvecError, match="not a whole file that streamvec wrote"):
        themes(store, path, output=path, force=True)
    with pytest.raises(streamvec.StreamvecError, match=r"knows only 20% of the 5 tokens.*'der'"):
        themes(store, ["der Hund und die t1w1"], output=output, force=True)
    assert output.read_bytes() == written
    assert themes(store, tmp_path, output=output, force=True)["documents"] == 1  # which skips its own table


def test_another_language_is_refused_although_the_store_knows_most_of_it(tmp_path):
    rows = [["the", 1, 0, 0], *([f"w{n * 7 % 10}{n}", 0, n % 2, 1 - n % 2] for n in range(2000))]
    (tmp_path / "vectors.txt").write_text("\n".join(" ".join(map(str, row)) for row in rows))
    store = streamvec.import_vectors(tmp_path / "vectors.txt", tmp_path / "store")
    assert themes(store, ["the w01500 w71501 unknown"])["unknown_tokens"] == 1
    assert themes(store, ["w01500 w71501 w41502"])["documents"] == 1
    with pytest.raises(streamvec.StreamvecError, match="another language"):
        themes(store, ["w01500 w71501 w41502 unbekannt"])


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "no documents"),
        (["", "!"], {}, "no words in the 2 documents"),
        (["speeches.cvs"], {}, "speeches.cvs"),
        ("t1w1 t1w2", {}, "give a list of one"),
        ([["t1w1"]], {}, "not a string"),
        ({"text": ["t1w1"]}, {}, "takes files, strings"),
        (["t1w1"], {"by": "party"}, "Strings have no fields"),
        (["t1w1"], {"document": "line"}, "only to files"),
        (["t1w1"], {"output": "out.xlsx"}, "must end with .csv"),
        (["t1w1"], {"plot": "out.gif"}, "must end with .png"),
        (["t1w1"], {"memory": "100M"}, "too little"),
        (["t1w1 " * 5_000_000], {"memory": "500M"}, "too long for one document"),
        ([{"text": "t1w1", "year": 1}], {"by": "party"}, "`party`.*year"),
        ([{"text": "t1w1", "year": 1}], {"where": "year>1", "by": "year"}, "--where leaves out"),
        ([{"text": "t1w1", "tags": ["a", "b"]}], {"by": "tags"}, "several values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_its_cause(store, inputs, options, message):
    with pytest.raises(streamvec.StreamvecError, match=message):
        themes(store, inputs, **options)


def test_a_damaged_store_is_refused(tmp_path):
    make_store(tmp_path / "store", np.eye(4), "abcd").close()
    flip_byte(tmp_path / "store", -1)
    with pytest.raises(streamvec.DamagedError):
        themes(tmp_path / "store", ["a b"])


def test_a_dense_store_is_refused(tmp_path):
    store = make_store(tmp_path / "store", np.ones((2, 4)), ["a", "b"])
    with pytest.raises(streamvec.SettingError, match="sparsify"):
        themes(store, ["a b"])
    with pytest.raises(streamvec.SettingError, match="sparsify"):
        store.transform(["a b"], pooling="themes")
