"""JSON Lines, Parquet and MediaWiki dumps."""

import bz2
import gzip
import io
import json
import subprocess
from contextlib import suppress
from functools import partial
from xml.sax.saxutils import escape

import pyarrow
import pyarrow.parquet
import pytest
from support import command, decoded_lines, encode_bytes, encode_lines, files_of, python

import streamvec
from streamvec import StreamvecError

RECORDS = [
    {"id": 1, "text": 'Café "one"\nline two', "meta": {"title": "First"}, "turns": [{"say": "hi"}, {"say": "bye"}]},
    {"id": 2, "text": None, "meta": {"title": "Second"}, "turns": []},
    {"id": 3, "text": "three 𐐨", "meta": None, "turns": None},
]


def json_lines(records):
    return "\r\n".join(map(json.dumps, records)).encode()


def parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


def json_array(records):
    return json.dumps(records, indent=2).encode()


def arrow(records, new=pyarrow.ipc.new_stream):
    table, file = pyarrow.Table.from_pylist(records), io.BytesIO()
    with new(file, table.schema) as writer:
        writer.write_table(table, 2)
    return file.getvalue()


def feather(records):
    return arrow(records, pyarrow.ipc.new_file)


def page(title, *revisions, extra="<ns>0</ns>"):
    texts = "".join(f"<revision><comment>edit</comment><text>{escape(text)}</text></revision>" for text in revisions)
    return f"<page><title>{title}</title>{extra}{texts}</page>\n"


ARTICLE = """{{Infobox|size=large}}'''Cats''' are [[mammal|small mammals]]<ref>Smith</ref> like [[lion]]s.<!-- no -->
[[File:Cat.jpg|thumb|A [[photo]]]]
== Diet ==
{| class="wikitable"
| cell
|}
They eat&nbsp;[http://example.org fish].[[Category:Pets]]"""
DUMP = (
    '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/"><siteinfo><namespaces>'
    '<namespace key="6">चित्र</namespace><namespace key="14">Kategorie</namespace></namespaces></siteinfo>\n'
    + page("Cat", "vandalism", ARTICLE)
    + page("Kitty", "#REDIRECT [[Cat]]", extra='<ns>0</ns><redirect title="Cat"/>')
    + page("Talk:Cat", "chatter", extra="<ns>1</ns>")
    + page("Style.css", "a {color: red}").replace("<comment>", "<model>css</model><comment>")
    + "</mediawiki>"
).encode()


@pytest.mark.parametrize(
    "save", [json_lines, json_array, parquet, arrow, feather, lambda records: gzip.compress(parquet(records))]
)
def test_the_field_gives_the_same_corpus_as_its_text(tmp_path, save):
    corpus = encode_bytes(save(RECORDS), tmp_path / "records")
    assert files_of(corpus) == files_of(encode_lines([record["text"] or "" for record in RECORDS], tmp_path))
    assert streamvec.info(corpus)["skipped"] == {"records_without:text": 1}


@pytest.mark.parametrize("save", [json_lines, parquet, arrow])
def test_fields_repeat_and_nest(tmp_path, save):
    corpus = encode_bytes(save(RECORDS), tmp_path, field=["Meta.Title", "turns.say"])
    assert decoded_lines(corpus) == [["first"], ["hi"], ["bye"], ["second"]]


@pytest.mark.parametrize("save", [json_lines, parquet])
@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("body", "found: id, text, meta.title, turns.say"),
        ("id", " 1: `id` holds a number"),
        ("meta", "such as meta.title"),
    ],
)
def test_a_wrong_field_is_named_with_the_right_ones(tmp_path, save, field, message):
    with pytest.raises(StreamvecError, match=message):
        encode_bytes(save(RECORDS), tmp_path, field=field)


@pytest.mark.parametrize("indent", [None, 1])
def test_each_message_of_a_chat_export_is_a_record(tmp_path, indent, monkeypatch):
    said = [("Ann", "hello"), ("Bo", "bye"), ("Ann", ["see", {"type": "bold", "text": "you"}])]
    chat = json.dumps({"name": "x", "messages": [{"from": who, "text": text} for who, text in said]}, indent=indent)
    corpus = encode_bytes(chat.encode(), tmp_path, field="messages.text", where="messages.from=Ann")
    assert decoded_lines(corpus) == [["hello"], ["see", "you"]]
    monkeypatch.setattr("streamvec.corpus.reading.records._LONGEST_DOCUMENT", 100)
    with pytest.raises(StreamvecError, match="one JSON document may be at most"):
        encode_bytes(chat.encode(), tmp_path, field="messages.text", force=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("&gt; red fox<br />", "red fox"),
        ('<P class="x">caf&eacute; &amp;amp; <b>t</b>ea<sup>12</sup></P><!-- no --><script>no</script>', "café tea"),
        ("a <b and c> d <unk> x&copy=1", "a b and c d unk x copy 1"),
    ],
)
def test_html_in_a_record_gives_no_words(tmp_path, text, words):
    assert decoded_lines(encode_bytes(json_lines([{"text": text}]), tmp_path)) == [words.split()]


def test_broken_bytes_in_parquet_are_replaced_on_request(tmp_path):
    table = pyarrow.table({"text": pyarrow.array([b"red \xff fox"]).view(pyarrow.string())})
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    with pytest.warns(match="replaced: 1"):
        assert decoded_lines(encode_bytes(file.getvalue(), tmp_path, errors="replace")) == [["red", "fox"]]


def test_only_the_named_parquet_column_is_read(tmp_path):
    kind = pyarrow.struct({"body": pyarrow.string(), "when": pyarrow.timestamp("us")})
    table = pyarrow.table({"doc": pyarrow.array([{"body": "fine", "when": 2**62}], kind)})
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    assert decoded_lines(encode_bytes(file.getvalue(), tmp_path, field="doc.body")) == [["fine"]]


@pytest.mark.parametrize(
    ("markup", "words"),
    [
        ("a [[चित्र:Taj|thumb]] [[kategorie: Mann]] [[Bild:X.JPG|mini]] [[fr:Chat]] __KEIN_INHALT__", "a"),
        ("[[wikt:run|running]] in [[Re:Zero]] and [[Psalm 23:1|psalms]]", "running in re zero and psalms"),
        ("L''''eau''' and\nthe ''Beagle'''s '''''big''''' ''Ark''{{'}}s", "l'eau and the beagle's big ark's"),
        ("a [[Bild:A.pdf|mini|Karte]] [[Fil:B.FLAC|x]] [[Media:C.jpg|b]] [[:File:D.png|c]]", "a b c"),
        ("a [[分类:动物]] [[Категория:Кошки|*]] river<sup>12</sup> 21<sup>st</sup>", "a river 21st"),
        ("{|\n| cell\n{{end}}\nred fox\n{{start}}\n| cell\n|}\n{|\n|a\n{{row}}\n|b\nc\n|}", "red fox"),
        ("[[Help:A.pdf|a]] [[war: b]]\n!Kung c", "a war b kung c"),
        ("-{zh-hans:软件;zh-hant:軟體}- <ce>H2O</ce> -{a}-", "软件 a"),
        ("ten{{nbsp}}km H<sub>2</sub>O<br>a<li>b</li><li>c</li>\n;term:def", "ten km h2o a b c term def"),
        ('a\n:{| class="x"\n| cell\n|}\n{{s-start}}\n|-\n| align=left | cell\n|}\nb', "a b"),
    ],
)
def test_markup_leaves_the_words_that_a_reader_sees(tmp_path, markup, words):
    corpus = encode_bytes(DUMP.replace(escape(ARTICLE).encode(), escape(markup).encode()), tmp_path)
    assert " ".join(map(" ".join, decoded_lines(corpus))) == words


@pytest.mark.parametrize(
    "wrap", ['<doc id="1" title="T">\n{}\n</doc>'.format, lambda text: json.dumps({"url": "?curid=1", "text": text})]
)
def test_wikiextractors_entities_and_tags_are_dropped(tmp_path, wrap):
    text = (
        'Tea &amp; milk &lt;templatestyles src="A/styles.css" /&gt;a&amp;nbsp;b &lt;ref name=x&gt;Smith&lt;/ref&gt;'
        '&lt;a href="Lion"&gt;lion&lt;/a&gt;s formula_12 if x &lt; y and y &gt; z __NOTOC__'
    )
    assert decoded_lines(encode_bytes(wrap(text).encode(), tmp_path)) == [
        ["tea", "milk", "a", "b", "lions", "if", "x", "y", "and", "y", "z"]
    ]


def test_a_dump_gives_the_articles_prose(tmp_path):
    corpus = encode_bytes(bz2.compress(DUMP), tmp_path, workers=2)
    assert list(map(" ".join, decoded_lines(corpus))) == ["cats are small mammals like lions", "diet", "they eat fish"]
    assert streamvec.info(corpus)["skipped"] == {"redirects": 1, "other_namespaces": 1, "pages_of_code": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json_lines(RECORDS)[:-5], "input, line 3: the file is cut off"),
        (json.dumps(RECORDS, indent=1).encode()[:40], "input, line 4: the file is cut off"),
        ('{"text": "a"}\n{"text": "é'.encode()[:-1], "line 2: .* the file is cut off"),
        (b'{"text": "a"}\n{"text": "b\n{"text": "c"}', "input, line 2: this is not JSON"),
        (json_lines([*RECORDS, "words"]), "input, line 4: a record must be a JSON object"),
        (b"# exported today\n" + json_lines(RECORDS), "input, line 1: this is not JSON"),
        (json.dumps([["one"], ["café", "b"]]).encode(), "record 1: a record must be a JSON object"),
        (json_lines(["plain", "café", "more"]), "line 1: a record must be a JSON object.*jq -r"),
        (b'{"text": "a"}\n' + rb'{"text": "half \ud83d"}', "line 2.*--errors replace"),
        (parquet(RECORDS)[:-9], "input, which is cut short"),
        (DUMP[:-20], "input is cut short"),
    ],
    ids=range(11),
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(StreamvecError, match=message):
        encode_bytes(content, tmp_path)


@pytest.mark.parametrize(
    ("start", "place"),
    [(b'{"text": "a"}\n{"text": "', "line 2"), (b"<mediawiki><page/><page><revision><text>", "page 2")],
)
def test_an_endless_record_is_refused_with_its_place(tmp_path, start, place):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command("encode", "-", "-o", tmp_path / "corpus", "--workers", 1), **pipes) as process:
        written = process.stdin.write(start)
        with suppress(BrokenPipeError):
            while written < 300 << 20:
                written += process.stdin.write(b"word " * 200_000)
        process.stdin.close()
        assert f"{place}: a " in (message := process.stderr.read().decode())
    assert "at most 256 MiB" in message
    assert written < 260 << 20


@pytest.mark.parametrize(
    ("module", "extra", "content"),
    [("pyarrow", "parquet", parquet(RECORDS)), ("mwparserfromhell", "wiki", DUMP), ("w3lib", "web", b"<html>")],
    ids=range(3),
)
def test_a_missing_extra_gives_the_install_command(tmp_path, module, extra, content):
    (tmp_path / "input").write_bytes(content)
    code = f"import sys, streamvec\nsys.modules[{module!r}] = None\ntry: streamvec.encode(*sys.argv[1:], workers=1)"
    printed = python(f"{code}\nexcept streamvec.StreamvecError as e: print(e)", tmp_path / "input", tmp_path / "corpus")
    assert f"the extra `{extra}`. Install it with: pip install " in printed
    assert f' "{module}>=' in printed


@pytest.mark.parametrize("where", [(), "text=word"])
@pytest.mark.parametrize("depth", [900, 100_000])
def test_deeply_nested_lists_are_refused_with_their_line(tmp_path, depth, where):
    content = '{"text": "word"}\n{"text": ' + "[" * depth + '"word"' + "]" * depth + "}"
    with pytest.raises(StreamvecError, match="line 2: this record is nested too deeply"):
        encode_bytes(content.encode(), tmp_path, where=where)


def test_fields_in_different_lists_of_a_json_document_are_each_read_once(tmp_path):
    posts = [{"body": "red", "comments": [{"text": "one"}, {"text": "two"}]}, {"body": "fox", "comments": []}]
    (tmp_path / "posts.json").write_text(json.dumps(posts, indent=1))
    corpus = streamvec.encode(tmp_path / "posts.json", tmp_path / "corpus", field=["comments.text", "body"], workers=1)
    assert dict(corpus.vocab()) == {"red": 1, "one": 1, "two": 1, "fox": 1}


@pytest.mark.parametrize("created", [1420070400, 20190131])
def test_a_year_is_not_silently_compared_with_a_date_that_looks_like_a_number(tmp_path, created):
    (tmp_path / "posts.jsonl").write_text(json.dumps({"text": "fox", "created": created}))
    encode = partial(streamvec.encode, tmp_path / "posts.jsonl", tmp_path / "corpus", workers=1, force=True)
    with pytest.raises(streamvec.StreamvecError, match=r"order by 2020-01-01, or type 2020\.0"):
        encode(where="created>=2020")
    assert encode(where="created>=2020.0").tokens == encode(where="created>=2010").tokens == 1
    with pytest.raises(streamvec.StreamvecError, match="may be a date or a number"):
        encode(where=["created!=2015", "created!=2019"])


@pytest.mark.parametrize("typed", ["01/02/2024", "1.2.2024", "1/2/24"])
def test_a_typed_date_that_can_be_read_in_two_ways_is_text_only_in_quotes(tmp_path, typed):
    records = json_lines([{"text": "red", "day": "2024-02-01"}, {"text": "fox", "day": typed}])
    with pytest.raises(streamvec.SettingError, match="two ways"):
        encode_bytes(records, tmp_path, where=f"day!={typed}")
    assert decoded_lines(encode_bytes(records, tmp_path, where=f'day="{typed}"')) == [["fox"]]
