import json
import os
import pty
import re
import resource
import shlex
import shutil
import subprocess
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from support import cli, command, linux_only, make_store, start, topic_lines

import streamvec


def in_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"} | env
    with subprocess.Popen(command(*arguments), stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    return screen.decode()


def test_the_four_commands(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines()))
    assert "48,000 tokens" in cli("encode", "text.txt", "-o", "corpus", cwd=tmp_path).stdout
    trained = cli("train", "corpus", "-o", "run", "--resume", "--sample", 0, cwd=tmp_path).stdout
    # The default for so little text is 70% zeros, but these eight topics leave fewer positive values than that.
    assert re.search(r"24 dimensions, [78]\d\.\d% zeros", trained)
    assert "160 words" in cli("export", "run", "-o", "wiki.lmdb", cwd=tmp_path).stdout
    lines = cli("similar", "wiki.lmdb", "T2W0", cwd=tmp_path).stdout.splitlines()
    assert [line[:2] for line in lines] == ["t2"] * 10


def test_vocab(topics):
    entries = list(topics.vocab())
    assert cli("vocab", topics.path, "--top", 2).stdout == "".join(f"{w}\t{n}\n" for w, n in entries[:2])
    results = json.loads(cli("vocab", topics.path, "--min-count", 300, "--json").stdout)["results"]
    assert results == [{"word": word, "count": count} for word, count in entries if count >= 300]


def test_a_closed_pipe_is_no_error(wide):
    with subprocess.Popen(command("vocab", wide.path), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_lookup_and_similar_as_json(topics_store):
    store = streamvec.open(topics_store)
    result = cli("lookup", topics_store, "T1W1", "nothing", "--json", status=1)
    vector = store["t1w1"]
    assert json.loads(result.stdout)["results"] == [
        {
            "word": "T1W1",
            "matched": "t1w1",
            "indices": vector.indices.tolist(),
            "values": vector.values.tolist(),
            "guessed": False,
            "inherited": False,
        },
        {"word": "nothing", "matched": None, "indices": None, "values": None, "guessed": False, "inherited": False},
    ]
    assert "'nothing'" in result.stderr
    results = json.loads(cli("similar", topics_store, "t1w1", "--negative", "t2w1", "-k", 3, "--json").stdout)[
        "results"
    ]
    assert [(each["word"], each["score"]) for each in results] == store.similar("t1w1", 3, negative="t2w1")


def test_lookup_answers_each_line_as_it_comes(topics_store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command("lookup", topics_store, "-", "--json"), **pipes) as process:
        for word, matched in (("T1W1\r", "t1w1"), ("", None), ("t2w2", "t2w2")):
            print(word, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["matched"] == matched
    assert process.returncode == 1


def test_analogy_dims_and_explain_say_what_python_does(topics_store):
    def results(name, *arguments):
        return json.loads(cli(name, topics_store, *arguments, "-k", 2, "--json").stdout)["results"]

    store, words = streamvec.open(topics_store), ("t1w1", "t2w1", "t1w2")
    found = [(each["word"], each["score"]) for each in results("analogy", *words, "--method", "add")]
    assert found == store.analogy(*words, 2, method="add")
    [dim] = results("dims", 5)
    assert list(zip(dim["words"], dim["values"], strict=True)) == store.top_words(5, 2)
    for asked in (words[:1], words[::2]):
        found = [(each["dim"], each["share"], each["words"]) for each in results("explain", *asked)]
        assert found == [(part.dim, part.share, part.words) for part in store.explain(*asked, k=2)] != []


def test_footprint_measures_both_ways(tmp_path):
    store = make_store(tmp_path / "store", np.eye(3000, dtype=np.float32), band_words=3000)
    found = json.loads(cli("footprint", store.path, "--json").stdout)
    assert found["store"]["disk_bytes"] == store.path.stat().st_size
    assert found["dense"]["disk_bytes"] > 4 * 3000**2
    assert found["dense"]["private_bytes"] - found["store"]["private_bytes"] > 3 * 3000**2
    assert all(value > 0 for way in ("store", "dense") for value in found[way].values())


def test_info_and_verify(topics, topics_run, topics_store):
    expected = {
        topics.path: {"kind": "corpus", "format_version": 2, "tokens": 48_000},
        topics_run.path: {"kind": "run", "progress": 1},
        topics_store: {"kind": "store", "format_version": 3, "dim": 32, "sparsity": pytest.approx(0.875, abs=0.01)},
    }
    for path, facts in expected.items():
        found = json.loads(cli("info", path, "--json").stdout)
        assert found == found | facts | {"words": 160}
        assert f"kind\t{facts['kind']}" in cli("info", path).stdout
        assert "intact" in cli("verify", path).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("similar vectors.lmdb nothing", 1, "'nothing' is not in the vocabulary"),
        ("similar vectors.lmdb t1w1 -k -1", 2, "-k must be"),
        ("similar run t1w1", 1, "streamvec export"),
        ("similar text.txt t1w1", 1, "not a streamvec store"),
        ("similar vectors.lmdb ''", 1, "not in the vocabulary"),
        ("dims vectors.lmdb 32", 2, "at most 31"),
        ("explain vectors.lmdb a b c", 2, "one word or two"),
        ("export run -o out.txt.gz", 2, "does not compress"),
        ("export run -o out --precision 4", 2, "--precision must be"),
        ("export run -o out --format npz --no-index", 2, "applies only to a store"),
        ("import vectors.lmdb -o out", 1, "`streamvec export` converts"),
        ("encode text.txt -o out --encoding klingon", 2, "--encoding must be"),
        ("encode text.txt -o out --token-pattern (", 2, "not a regular expression"),
        ("info missing", 1, "No such file"),
        ("encode missing -o out", 1, "Cannot read missing"),
        ("train run -o out", 1, "is a run, but a corpus is needed"),
        ("train text.txt -o out", 1, "not a streamvec corpus"),
        ("train corpus -o out --sparsity 1", 2, "--sparsity must be"),
        ("train corpus -o out --model glove", 2, "--model must be one of"),
        ("train corpus -o out --model cbow --sparsity 0.5", 2, "--sparsity does not apply to --model cbow"),
        ("train corpus -o out --l1 1 --sparsity 0.5", 2, "not both"),
        ("evaluate run --among some", 2, "--among must be"),
        ("evaluate text.txt", 1, "not a store, nor vectors"),
        ("build text.txt -o out --dim 0", 2, "--dim must be"),
    ],
)
def test_an_expected_error_is_one_line(topics_store, arguments, status, message):
    result = cli(*shlex.split(arguments), "--quiet", cwd=topics_store.parent, status=status)  # or progress may show
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    assert message in line
    assert not (topics_store.parent / "out").exists()


def test_a_terminal_gets_a_live_bar_and_words_stay_text(tmp_path):
    (tmp_path / "text.txt").write_text("plain [red] \x1b[31mloud :smile: <script>\n" * 9)
    build = ("build", tmp_path / "text.txt", "-o", tmp_path, "--tokenizer", "whitespace", "--sample", 0)
    build += "--workers", 1, "--dim", 8, "--epochs", 2
    screen, corpus = in_terminal(*build), tmp_path / "corpus"
    assert all(part in screen for part in ("training", "━", "exporting"))
    store = make_store(tmp_path / "store", np.ones((5, 1)), [word for word, _ in streamvec.Corpus(corpus).vocab()]).path
    for arguments in (("similar", store, "plain"), ("dims", store), ("explain", store, "plain"), ("vocab", corpus)):
        screen = in_terminal(*arguments, NO_COLOR="1")
        assert all(word in screen for word in ("[red]", "\\x1b[31mloud", ":smile:", "<script>"))
        assert "\x1b[3" not in screen
    assert in_terminal(*build, "--quiet") == ""


def test_version():
    assert cli("--version").stdout == f"streamvec {streamvec.__version__}\n"


@pytest.mark.parametrize("name", ["build", "train"])
@pytest.mark.parametrize("forced", [[], ["--force"]], ids=["first", "forced"])
def test_the_advice_at_a_time_limit_continues_the_work(topics, tmp_path, name, forced):
    source = topics.path.with_name("text.txt") if name == "build" else topics.path
    arguments, limit = [name, source, "-o", tmp_path, "--dim", 8, "--workers", 1, *forced], 1e-9
    if name == "build":
        streamvec.encode(source, tmp_path / "corpus", workers=1)
        limit = 6 if forced else limit  # which must encode again
    with start(*arguments, "--epochs", 10_000, "--keep-snapshots", 1, "--time-limit", f"{limit:.9f}") as process:
        advice = process.communicate()[1].splitlines()[-1]
    assert process.returncode == 75
    if "--force" in advice:
        arguments.remove("--force")
    assert "Resuming" in cli(*arguments, *re.findall("--resume", advice), "--time-limit", 0.001, status=75).stderr


def test_build_says_that_it_takes_no_resume(tmp_path):
    with pytest.raises(streamvec.SettingError, match="always continues"):
        streamvec.build("text.txt", tmp_path, resume=True)


def test_the_advice_on_a_tiny_vocabulary_works(tmp_path):
    (tmp_path / "text.txt").write_text("red green blue pink\n" * 200)
    build = "build", tmp_path / "text.txt", "-o", tmp_path / "out", "--workers", 1, "--dim", 8
    advice = re.search(r"Give (.*)\.", cli(*build, "--sample", 1e-9, status=1).stderr)[1]
    assert "4 words" in cli(*build, *advice.split()).stdout


@linux_only
@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "http:a::b[x]*?#%20"], ids=["latin-1", "url"])
def test_any_folder_name_will_do(topics, tmp_path, name):
    (folder := tmp_path / name).mkdir()
    text, small = shutil.copy(topics.path.with_name("text.txt"), folder), ("--epochs", 1, "--sample", 0, "--dim", 8)
    cli("build", text, "-o", folder / "out", *small, "--scratch", folder, "--workers", 2)
    later = streamvec.train(folder / "out" / "corpus", folder / "later", init_from=folder / "out" / "run", workers=1)
    streamvec.verify(later)
    store = streamvec.import_vectors(streamvec.export(later, folder / "vectors.npz"), folder / "store")
    assert json.loads(cli("evaluate", store, "--json").stdout)["results"][0]["words"] == 160
    assert streamvec.report(later, folder / "page.html").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        "encode text.txt -o {}",
        "train corpus -o {}",
        "export run -o {}",
        "build text.txt -o {}",
        "train {} -o {}2",
        "info {}",
    ],
)
def test_a_loop_of_links_is_called_that(topics_run, tmp_path, arguments):
    (loop := tmp_path / "loop").symlink_to("loop")
    refusal = cli(*arguments.replace("{}", str(loop)).split(), cwd=topics_run.path.parent, status=1).stderr
    assert "symbolic links" in refusal


@linux_only
@pytest.mark.parametrize("arguments", ["train corpus --workers 1 -o", "build text.txt --workers 2 -o"])
def test_a_limit_on_address_space_is_named(topics_run, tmp_path, arguments):
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (250_000 << 10,) * 2)
    options = {"cwd": topics_run.path.parent, "preexec_fn": limit, "env": {"OPENBLAS_NUM_THREADS": "1"}}
    assert "ulimit -v" in cli(*arguments.split(), tmp_path / "out", status=1, **options).stderr


def test_piped_tables_can_have_headers(topics, topics_store):
    explained = cli("explain", topics_store, "t1w1", "-k", 2, "--headers")
    assert [line.count("\t") for line in explained.stdout.splitlines()] == [3] * 3
    assert explained.stdout.startswith("dim\tvalue\tshare\ttop words\n")
    assert "t1w1 uses" in explained.stderr
    assert cli("vocab", topics.path, "--top", 1, "--headers").stdout.startswith("word\tcount\nt")
    assert cli("lookup", topics_store, "-", "--headers", input="t1w1\n").stdout.startswith(
        "word\tdimension:value\nt1w1\t"
    )


def test_a_piped_vocabulary_has_one_line_and_two_columns_for_each_word(tmp_path):
    corpus = streamvec.encode_texts([["a\tb", "a\tb", "c\u2028d"]] * 9, tmp_path / "corpus", workers=1)
    assert cli("vocab", corpus.path).stdout == "a\\tb\t18\nc\\u2028d\t9\n"
