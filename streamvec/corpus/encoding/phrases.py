"""`phrases`: a corpus from a corpus, with collocations such as new_york joined into one word."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from streamvec.config.defaults import MIN_COUNT, PASSES, THRESHOLD
from streamvec.config.option import plain
from streamvec.corpus.corpus import Corpus
from streamvec.corpus.encoding.encode import open_workers, write_corpus
from streamvec.corpus.encoding.inputs import Origin
from streamvec.corpus.encoding.joining import Pass
from streamvec.corpus.encoding.pairs import Scoring
from streamvec.corpus.encoding.steps import Steps, begin_work, read_origin
from streamvec.corpus.reading.formats import ReadOptions
from streamvec.corpus.vocabulary import Vocabulary
from streamvec.errors import DamagedError, StreamvecError, explained, require, require_number, require_whole
from streamvec.events import Listener, Notice, default_listener
from streamvec.store.file import open_file, store_in
from streamvec.system import locks
from streamvec.system.atomic import StrPath, discard, publish, resolved
from streamvec.system.manifest import Manifest, digest, kind_of, verify_files
from streamvec.system.stopping import Deadline
from streamvec.text.phrases import Phrases
from streamvec.text.streams import Decoding
from streamvec.workers.pool import Pool


def phrases(
    corpus: StrPath,
    output: StrPath,
    *,
    threshold: float = THRESHOLD,
    min_count: int = MIN_COUNT,
    passes: int = PASSES,
    init_from: StrPath | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    dask: str | None = None,
    time_limit: str | float | None = None,
    force: bool = False,
    progress: Listener | None = None,
) -> Corpus:
    """Join with "_" the pairs of words that occur `min_count` times or more, and whose NPMI reaches `threshold`.

    Each pass may join what the last has joined. The phrases of `init_from`, a run or a store, are joined too, and with
    `passes=0` no others. An unfinished call continues when repeated, and a current output is returned as it is.
    """
    deadline = Deadline(time_limit)
    output = Path(output)
    progress = progress or default_listener
    threshold, min_count, passes = map(plain, (threshold, min_count, passes))
    require_number("--threshold", threshold, below=1)
    require_whole("--min-count", min_count)
    require_whole("--passes", passes, 1 if init_from is None else 0, 8)
    source = Corpus(resolved(Path(corpus)))
    kept = Phrases() if init_from is None else phrases_of(init_from)
    require(resolved(output) != source.path, "phrases needs an output that is not its input.")
    require(bool(passes or kept.passes), f"{init_from} has no phrases, so --passes 0 would join nothing.")
    if source.manifest.tokenizer.phrases_digest:
        raise StreamvecError(
            f"{corpus} has phrases already. Give the corpus that it was made from, with more --passes."
        )
    pool = open_workers(output, workers, memory, dask, deadline, progress)
    with explained(f"read the corpus {corpus}"), source.in_use():
        source.verify()
        origin = read_origin(source.path) or Origin(
            source.manifest.tokenizer, ReadOptions(Decoding(), ("text",), "line"), None
        )
        origin.signature = digest([source.fingerprint, threshold, min_count, passes, kept])
        plan = _Plan(source, origin, kept, threshold, min_count, passes, deadline, progress)
        if write_corpus(output, pool, plan.run, partial(_is_current, origin), force, progress):
            _warn_if_none(Corpus(output), progress)
    return Corpus(output)


class _RunFiles(Manifest, frozen=True, kw_only=True):
    """The part of a run's manifest that lists the checksums of its vocabulary."""

    KIND, VERSION = "run", 2

    files: dict[str, str]


def phrases_of(path: StrPath) -> Phrases:
    """Those of a run, a store, or the folder that `build` wrote, whose run has more of them than its store."""
    built_run = Path(path, "run")
    path = built_run if kind_of(built_run) == "run" else store_in(Path(path))
    if not path.is_dir():
        return open_file(path).phrases
    with explained(f"read the run {path}"), locks.reading(path):
        verify_files(path, _RunFiles.read(path).files)
        return Vocabulary(path / "vocabulary").phrases()


def is_joined_from(corpus: Path, source: Path) -> bool:
    """Whether `phrases` made one corpus from the text of the other, with whatever options."""
    ours, theirs = read_origin(corpus), read_origin(source)
    return bool(
        ours and theirs and (ours.tokenizer.without_phrases(), ours.pieces) == (theirs.tokenizer, theirs.pieces)
    )


def _is_current(wanted: Origin, found: Origin) -> bool:
    return found.signature == wanted.signature


def _warn_if_none(corpus: Corpus, progress: Listener) -> None:
    if not corpus.manifest.phrases:
        progress(Notice("No pair was joined. Give a lower --threshold or --min-count, or more text.", warning=True))


@dataclass
class _Plan:
    source: Corpus
    origin: Origin
    kept: Phrases
    threshold: float
    min_count: int
    passes: int
    deadline: Deadline
    progress: Listener

    def run(self, work: Path, pool: Pool) -> Path:
        """Make a corpus with each pass, inside the work folder, and return where the last is."""
        begin_work(work, self.origin)
        last = max(self.passes, len(self.kept.passes))
        corpus, done = self._latest(work, last)
        for number in range(done, last):
            folder = work / f"pass-{number}"
            begin_work(folder, self.origin)
            steps = Steps(folder, pool, self.deadline, self.progress)
            steps.discard_damaged()
            scoring = Scoring(corpus.vocabulary.histogram(), self.threshold, self.min_count)
            before = Phrases(corpus.vocabulary.phrases().passes, self.origin.reading.boundary == "paragraph")
            draft = Pass(steps, corpus, scoring if number < self.passes else None).run(before, self.kept.pairs(number))
            self.source.require_unchanged()
            publish(draft, work / f"corpus-{number + 1}")
            discard(folder)
            if corpus is not self.source:
                discard(corpus.path)
            corpus = Corpus(work / f"corpus-{number + 1}")
        msgspec.structs.replace(self.origin, tokenizer=corpus.manifest.tokenizer).write(corpus.path)
        return corpus.path

    def _latest(self, work: Path, passes: int) -> tuple[Corpus, int]:
        """The last intact corpus that an earlier attempt made, and after how many passes."""
        for done in range(passes, 0, -1):
            with suppress(DamagedError):
                path = work / f"corpus-{done}"
                if path.exists():
                    corpus = Corpus(path)
                    corpus.verify()
                    return corpus, done
        return self.source, 0
