"""The last stage of a run that has cold words: gather their uses, and fit their rows a chunk at a time.

Every task gives the same bytes however often it runs. The manifest lists the work that is done, so a stage that was
stopped or killed goes on from there.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from streamvec.errors import DamagedError, StreamvecError
from streamvec.events import Listener, Notice, Progress
from streamvec.models.layout import RunState
from streamvec.system import manifest
from streamvec.system.atomic import clear, publishing, remove
from streamvec.training.cold.fitting import Fitting
from streamvec.training.cold.uses import Uses
from streamvec.training.exporting import all_rows
from streamvec.training.interrupts import Interrupts
from streamvec.training.job import Job
from streamvec.training.run.checkpoints import Checkpoint, ColdManifest
from streamvec.training.run.rows import Part, Rows, Source
from streamvec.training.run.run import Run
from streamvec.training.run.tables import Table
from streamvec.workers.pool import Pool

T = TypeVar("T")

_CHUNKS = 64  # at least, so that all workers have one until near the end
_SHORTEST_CHUNK = 1024  # rows
_SAVING_SECONDS = 5  # between saves of the manifest, which cost next to nothing


class ColdStage:
    def __init__(self, run: Run, job: Job, last: Checkpoint, pool: Pool, progress: Listener) -> None:
        self.run, self.job, self.last, self.pool, self.progress = run, job, last, pool, progress
        self.folder, self.has_worked = run.cold_folder, False
        # A cluster's workers must all see the uses, so there they cannot go to any one machine's scratch disk.
        self.uses_folder = ((None if pool.is_remote else job.scratch_folder) or self.folder) / "uses"
        self.done = self._recovered() or self._begun()

    def fit(self, interrupts: Interrupts) -> Part | None:
        """The cold words' rows, or None after a stop."""
        table = Table.open(self.folder / "rows")
        if not self.done.is_complete:
            uses = Uses.planned(self.job, self.uses_folder, table.chunk_rows, self.job.plan.spare // self.pool.threads)
            try:
                if not (self._gather(uses, interrupts) and self._fit(uses, table, interrupts)):
                    return None
                self._update(is_complete=True, gathering="", gathered=[])
            finally:
                self._save()
        clear(self.uses_folder)
        return Part(table, table.shape[0])

    @property
    def _basis(self) -> str:
        return manifest.digest([self.last.manifest.files, self.job.config.choices])

    def _recovered(self) -> ColdManifest | None:
        """The work of an earlier attempt, as far as it is whole."""
        try:
            done = ColdManifest.read(self.folder)
        except StreamvecError:
            return None
        if done.basis != self._basis:
            return None
        try:
            manifest.verify_files(self.folder, done.files)
        except DamagedError as error:
            self.progress(Notice(f"{error} The cold words will be fitted again.", warning=True))
            return None
        return done

    def _begun(self) -> ColdManifest:
        layout, words = self.job.rule.layout, self.job.words - self.job.hot
        remove(self.folder)
        longest = max(words // _CHUNKS, _SHORTEST_CHUNK)
        Table.create(self.folder / "rows", (words, layout.width), layout.dtype.str, longest)
        metadata = "rows/zarr.json"
        files = {metadata: manifest.checksum(self.folder / metadata)}
        return ColdManifest(basis=self._basis, files=files, gathered=[])

    def _update(self, **changes: Any) -> None:
        self.done = msgspec.structs.replace(self.done, **changes)

    def _save(self) -> None:
        with publishing(self.folder / manifest.NAME) as draft:
            draft.write_bytes(self.done.encode())

    def _until_stopped(self, results: Iterator[T], interrupts: Interrupts) -> Iterator[T]:
        """The tasks' results, with what is done saved every few seconds. A stop gives up the tasks under way."""
        saved = time.monotonic()
        for result in results:
            yield result
            self.has_worked = True
            if interrupts.stop():
                return
            if interrupts.pause() or time.monotonic() > saved + _SAVING_SECONDS:
                self._save()
                interrupts.saved()
                saved = time.monotonic()

    def _gather(self, uses: Uses, interrupts: Interrupts) -> bool:
        """Return whether all uses have been gathered."""
        gathering, gathered = manifest.digest([uses.groups.tolist(), uses.span, uses.file_uses]), []
        with suppress(DamagedError):  # they are never synced, and a scratch disk may be another machine's
            for files in self.done.gathered if gathering == self.done.gathering else ():
                manifest.verify_files(uses.folder, files)
                gathered.append(files)
        if not gathered:
            clear(uses.folder)
        uses.folder.mkdir(parents=True, exist_ok=True)
        self._update(gathering=gathering, gathered=gathered)
        spans, tokens = uses.spans, self.job.corpus.tokens
        for files in self._until_stopped(self.pool.map(uses.gather, spans[len(gathered) :]), interrupts):
            gathered.append(files)
            self.progress(Progress("gathering", tokens * len(gathered) // len(spans), tokens, "words"))
        return len(gathered) == len(spans)

    def _fit(self, uses: Uses, table: Table, interrupts: Interrupts) -> bool:
        """Return whether all words have been fitted."""
        if interrupts.stop() and self.has_worked:
            return False
        self._save()
        job, files, chunks = self.job, self.done.files, list(table.chunks())
        state, hot = job.new_state().load(self.last.state()), self.last.hot_rows(job.hot)
        start = self.run.warm_start()
        begun = Rows(all_rows(job.rule, [hot], state, start, 1).parts) if start else None
        names = [name for files in self.done.gathered for name in files]
        fitting = self.pool.submit(_prepare, job, uses, names, Rows((hot,)), state, begun).result()
        fitted = self.pool.map(partial(fitting.fit_chunk, table), chunks[len(files) - 1 :])
        for file, value in self._until_stopped(fitted, interrupts):
            files[file.relative_to(self.folder).as_posix()] = value
            self.progress(Progress("fitting", chunks[len(files) - 2][1], table.shape[0], "rare words"))
        return len(files) > len(chunks)


def _prepare(job: Job, uses: Uses, names: list[str], hot: Rows, state: RunState, begun: Source | None) -> Fitting:
    """Its files go into a folder of their own, since the task may run twice."""
    folder = job.output / "working"
    folder.mkdir(exist_ok=True)
    return Fitting.prepared(job, uses, names, hot, state, begun, Path(tempfile.mkdtemp(dir=folder)))
