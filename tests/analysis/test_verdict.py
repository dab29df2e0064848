"""Which dimensions to trust: their marks, what two runs share, and what `build` says of them."""

import json

import numpy as np
import pytest
from support import cli, encode_lines, make_store, topic_lines

from streamvec.store.clarity import judge_dimensions


def topic_vectors():
    """Twelve topics of 20 words, each with a dimension of its own, and two dimensions to spare."""
    dense = np.zeros((240, 14), np.float32)
    dense[np.arange(240), np.arange(240) // 20] = np.random.default_rng(0).uniform(2, 3, 240)
    return dense


def test_a_copied_dimension_is_a_twin_and_one_of_unrelated_words_is_weak(tmp_path):
    dense = topic_vectors()
    dense[:, 12] = dense[:, 3] / 2
    dense[::20, 13] = 1
    with make_store(tmp_path / "store", dense) as store:
        assert judge_dimensions(store) == {3: "twin", 12: "twin", 13: "weak"}


def test_shared_dimensions_are_found_by_their_words_in_any_order(tmp_path):
    dense, words = topic_vectors()[:, :12], [f"w{rank}" for rank in range(240)]
    other = dense[:, ::-1].copy()
    other[:, :3] = np.random.default_rng(1).random((240, 3))
    order = np.random.default_rng(2).permutation(240)
    first = make_store(tmp_path / "first", dense, words).path
    second = make_store(tmp_path / "second", other[order], [words[rank] for rank in order]).path
    results = json.loads(cli("evaluate", first, second, first, "--json").stdout)["results"]
    assert [result["shared_dims"] for result in results] == [12, 9, 12]


def test_the_defaults_grow_with_the_text_and_too_little_is_refused(tmp_path):
    def plan(lines, status=0):
        (folder := tmp_path / str(lines)).mkdir()
        corpus = encode_lines(topic_lines(lines), folder)
        return cli("train", corpus.path, "-o", folder / "run", "--dry-run", status=status)

    assert "--dim 24 " in plan(4000).stdout
    assert "--dim 48 " in plan(15_000).stdout
    assert "36,000 tokens, and under 40,000 the dimensions would be noise" in plan(3000, status=1).stderr


@pytest.mark.parametrize(
    ("lines", "options", "advice"),
    [(4000, ["--epochs", 2], "More epochs"), (4000, ["--dim", 64], "Fewer dimensions"), (500, ["--dim", 8], "noise")],
)
def test_build_says_what_it_chose_and_what_would_help_most(tmp_path, lines, options, advice):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines(lines)))
    command = "build", tmp_path / "text.txt", "-o", tmp_path / "out", "--sample", 0, "--workers", 1, *options
    first = cli(*command)
    assert f"For {12 * lines:,} tokens and these options, the defaults are --" in first.stderr
    facts = json.loads(cli(*command, "--json").stdout)
    verdict = facts["verdict"]
    assert advice in verdict["advice"]
    assert f"{verdict['clear_dims']} of the {facts['dim']} dimensions are clear" in first.stdout
    assert verdict["clear_dims"] == 0 or lines > 500
