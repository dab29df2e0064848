"""`report`: gather the facts, and write the page."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from streamvec.analysis.evaluate import Paths, evaluate, score_rows
from streamvec.analysis.footprint import FOOTPRINT_HEADERS, footprint, footprint_rows
from streamvec.analysis.inspection import info
from streamvec.analysis.report.metrics import read_metrics
from streamvec.analysis.vectors import TOP
from streamvec.corpus.reading.files import REPORT_MARK
from streamvec.errors import StreamvecError, explained, needing, require
from streamvec.events import Listener, default_listener
from streamvec.store.file import store_in
from streamvec.store.store import Store
from streamvec.system import locks
from streamvec.system.atomic import StrPath, publishing
from streamvec.system.temporary import temporary_folder
from streamvec.training.run.run import Run
from streamvec.vectors.export import export

_MOST_WORDS = 100


def report(
    source: StrPath,
    output: StrPath,
    *,
    words: str | Iterable[str] = (),
    analogy: Paths = (),
    similarity: Paths = (),
    coherence: StrPath | None = None,
    among: int | Literal["all"] = TOP,
    force: bool = False,
    progress: Listener | None = None,
) -> Path:
    """Write one HTML file about a run or a store, which works offline.

    Only a run, or the folder that `build` wrote, has training curves.
    `words` are those of the heat map, and can be searched however rare they are. The other options are `evaluate`'s.
    """
    with needing("report", "report"):
        from streamvec.analysis.report import charts
        from streamvec.analysis.report.browser import browser_data, example_words
        from streamvec.analysis.report.rendering import render

    given = Path(source)
    source, output, progress = store_in(given), Path(output), progress or default_listener
    chosen = [words] if isinstance(words, str) else list(words)
    require(len(chosen) <= _MOST_WORDS, f"--words takes at most {_MOST_WORDS} words, not {len(chosen):,}.")
    kind = info(source)["kind"]
    if kind == "corpus":
        raise StreamvecError(f"{source} is a corpus, which has no vectors. Give a run or a store.")
    with (
        explained(f"write {output}"),
        locks.writing(output),
        temporary_folder() as folder,
        locks.reading(source),
    ):
        _require_free(output, force)
        run = Run(source) if kind == "run" else None
        path = source
        if run:  # which may be unfinished, as the page then says
            with run.snapshot_in_use() as latest:
                path = export(run, folder / "store", epoch=latest.manifest.epoch, progress=progress)
        with Store(path) as store:
            chosen = list(dict.fromkeys(map(store.match, chosen))) or example_words(store)
            scores = evaluate(
                given, analogy=analogy, similarity=similarity, coherence=coherence, among=among, progress=progress
            )
            nonzeros, browser = charts.count_nonzeros(path), browser_data(store, chosen)
        sizes, about = footprint(path, progress=progress), info(path)
        if about["id"] != store.id:
            raise StreamvecError(f"{source} was replaced while it was being read. Repeat the command.")
        curves = {name: each["retrieval"] for name, each in scores["similarity"].items() if each["retrieval"]}
        run = run or _built_run(given / "run", about["provenance"])
        page = render(
            name=given.resolve().name,
            origin=about["provenance"],
            run=run.manifest if run else None,
            scores=scores,
            score_rows=list(score_rows(scores)),
            footprint_table=(FOOTPRINT_HEADERS, list(footprint_rows(sizes))),
            browser=browser,
            unused=int(np.sum(nonzeros.use == 0)),
            by_frequency=charts.by_frequency(nonzeros),
            use_of_dimensions=charts.use_of_dimensions(nonzeros),
            training=charts.training(read_metrics(run), run.manifest) if run else {},
            retrieval=charts.retrieval(curves) if curves else None,
            footprint=charts.footprint(sizes),
        )
        with publishing(output) as draft:
            draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    return output


def _require_free(output: Path, force: bool) -> None:
    if not output.exists():
        return
    if not output.is_file() or REPORT_MARK not in np.fromfile(output, np.uint8, 200).tobytes():
        raise StreamvecError(f"{output} exists, and is not a streamvec report. Remove it, or choose another output.")
    if not force:
        raise StreamvecError(f"{output} exists. Add --force to replace it.")


def _built_run(path: Path, provenance: dict[str, Any]) -> Run | None:
    """The run at `path`, if it is there, and the store of this provenance was exported from it."""
    with suppress(StreamvecError):
        run = Run(path)
        if run.snapshot().fingerprint == provenance.get("snapshot"):
            return run
    return None
