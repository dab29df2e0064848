import base64
import re
import shutil

import numpy as np
import pytest
from support import make_store, python, topic_lines

import streamvec
from streamvec.analysis.footprint import footprint_rows
from streamvec.analysis.report.charts import count_nonzeros
from streamvec.analysis.report.metrics import merged_lines


def test_a_run_has_every_chart_and_its_scores(visit, of_run, topics_run):
    page = visit(of_run, address="#scores")
    counts = {
        part: page.locator(f"[data-part={part}] img").count()
        for part in ("sparsity", "training", "scores", "footprint")
    }
    assert counts == {"sparsity": 2, "training": 4, "scores": 1, "footprint": 1}
    spearman = streamvec.evaluate(topics_run, similarity=of_run.with_name("pairs.txt"))["similarity"]["pairs"][
        "spearman"
    ]
    assert f"{spearman:.1f}" in page.locator("tr", has_text="pairs: Spearman").inner_text()


def test_nonzeros_are_counted_over_every_word(tmp_path):
    vectors = np.arange(12) < np.where(np.arange(300) < 10, 9, 2)[:, None]
    counted = count_nonzeros(make_store(tmp_path / "store", vectors).path)
    np.testing.assert_allclose(counted.use, vectors.mean(axis=0))
    assert counted.sizes[:, 0].tolist() == [9, 9, 9]
    assert (counted.sizes[:, 1:] == 2).all()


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
    assert 'pip install "jinja2>=3.1" "matplotlib>=3.9"' in python(code)


def chart_texts(page, title):
    svg = base64.b64decode(page.get_attribute(f"img[alt='{title}']", "src").partition(",")[2]).decode()
    return re.findall(r">([^<>]+)</text>", svg)


def test_every_chart_is_explained_and_sizes_have_whole_units(visit, of_run):
    page = visit(of_run, address="#footprint")
    assert page.locator("figcaption p", has_text="typical").count() == page.locator("img").count()
    shown = [*page.locator("[data-part=footprint] td").all_text_contents(), *chart_texts(page, "Disk and memory")]
    assert any(each.endswith(" MiB") for each in shown)
    assert not any(re.search(r"\d[KMG]$", each) for each in shown + chart_texts(page, "Speed"))


def test_a_caption_states_the_target_that_it_cites(visit, of_run):
    captions = " ".join(visit(of_run).locator("figcaption p").all_text_contents())
    assert "aimed at 87.5%," in captions
    assert not re.search("asked for|budget|rotation", captions)


def test_footprint_says_which_side_is_better():
    keys = ["disk_bytes", "peak_bytes", "private_bytes", "similar_peak_bytes", "similar_private_bytes"]
    ours = dict.fromkeys([*keys, "open_seconds", "lookup_seconds", "similar_seconds"], 4)
    dense = ours | {"disk_bytes": 16, "peak_bytes": 2, "private_bytes": None, "open_seconds": 6, "lookup_seconds": 1}
    verdicts = [row[-1] for row in footprint_rows({"store": ours, "dense": dense})]
    assert verdicts[:4] + verdicts[5:7] == ["4× smaller", "2× larger", "-", "the same", "1.5× faster", "4× slower"]


def test_short_lines_of_metrics_do_not_distort_the_curves():
    def line(progress, seconds, loss=1, predictions=100, **more):
        return {"progress": progress, "seconds": seconds, "loss": loss, "predictions": predictions, **more}

    lines = [line(0.2, 2), line(0.24, 2.01, 11, 10), line(0.4, 4, 0), line(0.4, 9, 0, 0, checkpoint_seconds=5)]
    merged = merged_lines([*lines, line(0.9, 14.9), line(1, 15)], words=6000)
    assert [each["progress"] for each in merged] == [0.2, 0.4, 1]
    assert [each["words_per_second"] for each in merged] == pytest.approx([600] * 3)
    assert [each["loss"] for each in merged] == pytest.approx([1] * 3)


def test_an_unfinished_run_says_so_and_marks_its_epochs_and_rotation(visit, topics, tmp_path):
    def stop(event):
        if isinstance(event, streamvec.Progress) and event.stage == "training" and event.done > 0.7 * event.total:
            raise KeyboardInterrupt

    model = streamvec.SparseCBOW(dim=16, dense_start=0.3)
    with pytest.raises(KeyboardInterrupt):
        streamvec.train(topics, tmp_path / "run", model, epochs=6, workers=1, progress=stop)
    page = visit(streamvec.report(tmp_path / "run", tmp_path / "page.html"))
    assert re.search(r"Sparse CBOW, after epoch [2-4] of 6 on the corpus topics\d*/corpus", page.inner_text("#about"))
    assert "before the end of training" in page.inner_text("header .warning")
    assert page.locator("#neighbours li").count() > 0
    assert {"epochs", "rotation", *"0123456"} <= set(chart_texts(page, "Loss"))


def test_a_built_folder_has_its_curves_and_names_its_parent(visit, topics_run, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(topic_lines(300)) + " new" * 9)
    streamvec.build(tmp_path / "text.txt", tmp_path / "out", init_from=topics_run, epochs=1, workers=1)
    page = visit(streamvec.report(tmp_path / "out", tmp_path / "page.html"))
    assert page.locator("#about b").all_text_contents() == ["out/corpus", f"{topics_run.path.parent.name}/run"]
    assert page.locator("[data-part=scores] td", has_text="coherence").count() == 1
    assert page.locator("[data-part=training] img").count() == 4
    assert "rotation" not in chart_texts(page, "Loss")
    assert str(tmp_path) not in (tmp_path / "page.html").read_text()
