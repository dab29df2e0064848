import json
import math
import signal
import time
from collections import Counter
from contextlib import suppress
from itertools import chain, pairwise

import numpy as np
import pytest
from support import cli, decoded_lines, encode_lines, files_of, flip_byte, peak_memory, start, warnings_of, zipf_text

import streamvec
from streamvec.corpus.encoding import counting, joining, pairs, steps

NAMES = "new york", "new york times company", "prime minister", "rio de janeiro", "bora bora", "route 66", "café olé"
TRAINING = {"dim": 16, "epochs": 2, "min_count": 1, "workers": 1}


def lines_with(names, lines=1500, seed=0):
    random = np.random.default_rng(seed)
    words = [*(f"w{n}" for n in range(200)), *["of", "the"] * 15, *["of the"] * 4, *names]
    return [" ".join(random.choice(words, random.integers(1, 25))) for _ in range(lines)]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return encode_lines([*lines_with(NAMES), "new_york", "new", "york"], tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def joined(plain):
    return streamvec.phrases(plain, plain.path.with_name("joined"), workers=1)


@pytest.fixture(scope="module")
def built(plain):
    folder = plain.path.with_name("built")
    streamvec.build(plain.path.with_name("text.txt"), folder, phrases=True, **TRAINING)
    return folder


def one_pass(lines, threshold, min_count):
    """As docs/inputs.md describes it."""
    words, together = Counter(chain(*lines)), Counter(chain(*map(pairwise, lines)))
    total, rank = words.total(), {w: n for n, w in enumerate(sorted(words, key=lambda w: (-words[w], w.encode())))}
    order = {}
    for (a, b), count in together.items():
        if count >= min_count and not a.isdigit() and not b.isdigit():
            joint = math.log(max(count - math.sqrt(count), 0.1) / total)
            if (score := (math.log(words[a] / total) + math.log(words[b] / total)) / joint - 1) >= threshold:
                order[a, b] = score, -rank[a], -rank[b]
    for line in lines:
        strength = [(), *(order.get(pair, ()) for pair in pairwise(line)), ()]
        glue = [
            "_" if before < own >= after else " "
            for before, own, after in zip(strength, strength[1:], strength[2:], strict=False)
        ]
        yield "".join(chain(*zip(line, [*glue, ""], strict=True))).split(" ")


def test_collocations_are_joined_and_chance_pairs_are_not(plain, joined):
    counts = dict(joined.vocab())
    assert {"new_york", "prime_minister", "new_york_times_company", "rio_de_janeiro", "bora_bora", "café_olé"} < set(
        counts
    )
    assert not {"of_the", "route_66", "prime"} & set(counts)
    assert counts["new"] == counts["york"] == 1  # on two lines
    assert ["_".join(line) for line in decoded_lines(joined)] == ["_".join(line) for line in decoded_lines(plain)]
    assert Counter(chain(*decoded_lines(joined))) == counts
    streamvec.verify(joined)


@pytest.mark.parametrize(("threshold", "min_count", "passes"), [(0.5, 10, 2), (0.01, 2, 1), (0.05, 3, 3)])
def test_small_parts_agree_with_a_plain_reference(plain, tmp_path, monkeypatch, threshold, min_count, passes):
    for module, name, value in (
        (pairs, "PART", 2001),
        (pairs, "_WINDOW", 200),
        (joining, "PIECE", 997),
        (counting, "FAN_IN", 4),
        (steps, "SHARD", 4096),
    ):
        monkeypatch.setattr(module, name, value)
    expected = decoded_lines(plain)
    for _ in range(passes):
        expected = list(one_pass(expected, threshold, min_count))
    found = streamvec.phrases(
        plain, tmp_path / "out", threshold=threshold, min_count=min_count, passes=passes, workers=1
    )
    assert decoded_lines(found) == expected
    recorded = found.vocabulary.phrases()
    assert list(map(recorded.join, decoded_lines(plain))) == expected


def test_it_goes_on_after_every_step_and_past_damage(plain, joined, tmp_path):
    for attempt in range(100):
        with suppress(streamvec.TimeLimitReached):
            streamvec.phrases(plain, tmp_path / "out", time_limit=1e-9, workers=1)
            break
        if attempt == 1:
            flip_byte(next(tmp_path.glob(".out.work/*/pairs-0/counts.npy")))
    assert attempt > 8
    assert files_of(tmp_path / "out", ()) == files_of(joined, ())
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_kills_and_workers_change_nothing_and_memory_holds(tmp_path):
    corpus = streamvec.encode(zipf_text(tmp_path / "text", 2_500_000, 100_000), tmp_path / "corpus", workers=1)
    job = "phrases", corpus.path, "--threshold", 0.2, "--min-count", 2
    assert peak_memory(*job, "-o", tmp_path / "whole", "--workers", 1, "--memory", "400M") < 400
    for sign in ("pass-0/pairs-*", "pass-0/0*", "corpus-1"):
        with start(*job, "-o", tmp_path / "out", "--workers", 2) as process:
            while not any(tmp_path.glob(f".out.work/{sign}")) and process.poll() is None:
                time.sleep(0.005)
            process.kill()
            assert process.wait() == -signal.SIGKILL
    facts = json.loads(cli(*job, "-o", tmp_path / "out", "--workers", 2, "--json").stdout)
    assert facts["phrases"] == sum("_" in word for word, _ in streamvec.Corpus(tmp_path / "out").vocab()) > 0
    assert files_of(tmp_path / "out") == files_of(tmp_path / "whole")


def test_the_summary_repetition_and_refusals(plain, joined, tmp_path):
    assert "strongest" in (shown := cli("phrases", plain.path, "-o", joined.path)).stdout
    assert "prime_minister" in shown.stdout
    assert "up to date" in shown.stderr
    for call, message in (
        (lambda: streamvec.phrases(plain, joined, threshold=0.6), "--force"),
        (lambda: streamvec.encode(plain.path.with_name("text.txt"), joined), "--force"),
        (lambda: streamvec.phrases(plain, plain, force=True), "not its input"),
        (lambda: streamvec.phrases(joined, tmp_path / "out"), "already"),
        (lambda: streamvec.phrases(plain, tmp_path / "out", threshold=10), "below 1"),
        (lambda: streamvec.phrases(plain, tmp_path / "out", passes=0), "--passes"),
    ):
        with pytest.raises(streamvec.StreamvecError, match=message):
            call()
    none = streamvec.phrases(plain, tmp_path / "out", min_count=10**6, workers=1, progress=(events := []).append)
    assert "No pair" in warnings_of(events)
    assert decoded_lines(none) == decoded_lines(plain)


def test_only_the_strongest_pairs_are_kept_beyond_a_limit(plain, joined, tmp_path, monkeypatch):
    monkeypatch.setattr(joining, "MOST_PAIRS", 2)
    few = streamvec.phrases(plain, tmp_path / "out", passes=1, workers=1, progress=(events := []).append)
    assert "at most 2 pairs" in warnings_of(events)
    assert streamvec.info(few)["strongest_phrases"] == streamvec.info(joined)["strongest_phrases"][:2]


def test_a_store_finds_phrases_and_joins_new_text_as_training_did(plain, joined, built, tmp_path):
    assert files_of(built / "corpus") == files_of(joined)
    copy = streamvec.export(built, tmp_path / "copy.lmdb")
    sparse = streamvec.sparsify(built, tmp_path / "sparse.lmdb", dim=16, sparsity=0.7, spelling=False)
    texts = plain.path.with_name("text.txt").read_text().title().split("\n")
    for store in map(streamvec.open, (built, copy, sparse)):
        assert store.match("New  York") == store.match("New_York") == "new_york"
        assert "Prime York" not in store
        expected = np.array([store.matrix(line).sum(axis=0) for line in decoded_lines(joined)])
        for given in (texts, [text.split() for text in texts]):
            np.testing.assert_allclose(store.transform(given, pooling="sum").toarray(), expected, 1e-4)
        assert (store.transform(["new\nyork"]) != store.transform([["york", "new"]])).nnz == 0


def test_a_store_holds_no_phrase_that_was_cut(tmp_path):
    rare = ["zelda doe"] * 12  # often enough to be joined, but not to get a vector
    (tmp_path / "text").write_text("\n".join([*lines_with(NAMES), *rare]))
    store = streamvec.build(tmp_path / "text", tmp_path / "out", phrases=True, **TRAINING | {"min_count": 20})
    assert "zelda_doe" in dict(streamvec.Corpus(tmp_path / "out" / "corpus").vocab())
    assert b"zelda" not in store.read_bytes()
    assert streamvec.open(store).explain_text("Rio de Janeiro")[0].text_words[0][0] == "rio_de_janeiro"
    few = streamvec.sparsify(store, tmp_path / "few.lmdb", max_vocab=40, dim=16, sparsity=0.7, spelling=False)
    assert "prime_minister" not in streamvec.open(few)
    assert b"minister" not in few.read_bytes()


def test_a_paragraphs_phrases_cross_line_ends(tmp_path):
    (tmp_path / "text").write_text("\n\n".join(lines_with(["new\nyork"])) + "\n\na new\n\nyork a" * 3)
    store = streamvec.open(
        streamvec.build(tmp_path / "text", tmp_path / "out", phrases=True, boundary="paragraph", **TRAINING)
    )
    for text, words in (("new\r\nyork", {"new_york"}), ("new\r\n \r\nyork", {"new", "york"})):
        assert {word for part in store.explain_text(text) for word, _ in part.text_words} == words


def test_build_continues_with_its_phrases_and_only_on_its_text(plain, built, tmp_path):
    before = files_of(built)
    streamvec.build(plain.path.with_name("text.txt"), built, workers=1)
    assert files_of(built) == before
    (tmp_path / "other").write_text("\n".join(lines_with([])))
    with pytest.raises(streamvec.StreamvecError, match="other text"):
        streamvec.build(tmp_path / "other", built, phrases=True, workers=1)
    streamvec.build(tmp_path / "other", tmp_path / "out", **TRAINING)
    with pytest.raises(streamvec.StreamvecError, match="without --phrases"):
        streamvec.build(tmp_path / "other", tmp_path / "out", phrases=True)


@pytest.mark.parametrize("finds_more", [False, True])
def test_a_warm_start_keeps_the_old_phrases(built, tmp_path, finds_more):
    (tmp_path / "text").write_text("\n".join([*lines_with(["climate change"], seed=1), "a prime minister"]))
    events, job = [], {"init_from": built / "run", "workers": 1}
    store = streamvec.open(
        streamvec.build(tmp_path / "text", tmp_path / "out", phrases=finds_more, progress=events.append, **job)
    )
    assert "phrases" not in warnings_of(events)
    assert store.count("prime minister") == streamvec.open(built).count("prime minister") + 1
    assert ("climate change" in store) == finds_more
    assert {word for part in store.explain_text("Rio de Janeiro") for word, _ in part.text_words} == {"rio_de_janeiro"}
    if not finds_more:
        with pytest.raises(streamvec.StreamvecError, match="other text or options"):
            streamvec.build(tmp_path / "text", tmp_path / "out", phrases=True, **job)
    streamvec.train(tmp_path / "out" / "plain", tmp_path / "run", progress=events.append, **job)
    assert "phrases --init-from" in warnings_of(events)
