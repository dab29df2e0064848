"""Gathering the cold words' uses, so that each word's can be read together.

It is a distribution sort. A task reads a span of the corpus, and writes its uses ordered by word. The words are divided
into groups whose uses fit in memory, and a group then reads its slice of every file. Files and groups both grow with
the square root of all the uses, which keeps those slices long enough to be read at the disk's sequential speed.
"""

import math
import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from streamvec import kernels
from streamvec.config.units import MIB
from streamvec.corpus.corpus import BLOCK, END_OF_LINE
from streamvec.system.arrays import Array, ArrayFile, spans
from streamvec.system.manifest import checksum
from streamvec.training.job import Job
from streamvec.training.rounds import keep_chances

MOST_USES = 500  # of a word, on average. A sample of so many fits it as well as all of them.
RAREST_HOT, _RAREST_USES = 8192, 32  # the hot words whose uses are gathered too, to learn from, and how many of each
_SLICE_BYTES, _LEAST_BYTES = 32 << 10, 4 * MIB
_STEP_BYTES = 2 * MIB  # of uses that one call of the kernel may find
_COPIES = 3  # of a file's or a group's uses that a task holds at once
_LONGEST_SPAN = 4096  # blocks, so that a stop need not wait long for a task


@dataclass(frozen=True)
class Uses:
    """Where the uses go. A file has the place at which each group begins and the last ends, and then the uses."""

    job: Job
    folder: Path
    groups: Array  # the first word of each, and the end of the last. The rarest hot words come before the cold ones.
    span: int  # the blocks that a task reads
    file_uses: int  # about how many a file or a group holds

    @classmethod
    def planned(cls, job: Job, folder: Path, chunk_rows: int, room: int) -> Self:
        """For tasks that each have so much `room`, in bytes. No group of cold words reaches over a chunk's end."""
        first, total = max(job.hot - RAREST_HOT, 0), expected_uses(job)
        room -= 4 * (_sampled_words(job) - first)  # the chance that a use is taken, for each such word
        most = max(min(wanted_room(job), room) // _COPIES, _LEAST_BYTES) // _use_bytes(job)
        groups = list(range(first, job.hot, max(most // _RAREST_USES, 1)))
        for start, stop in spans(job.words, chunk_rows, job.hot):
            uses = np.minimum(job.frequencies.counts(start, stop), MOST_USES)
            groups += (start + np.flatnonzero(np.diff((np.cumsum(uses) - uses) // most, prepend=-1))).tolist()
        span = min(max(int(0.8 * most / total * job.settings.corpus.blocks), 1), _LONGEST_SPAN)
        return cls(job, folder, np.array([*groups, job.words]), span, most)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(spans(self.job.settings.corpus.blocks, self.span))

    def gather(self, start: int, stop: int) -> dict[str, str]:
        """Write the uses in these blocks. Return the files' names and checksums: one, unless they are many here."""
        job, found, files = self.job, [], dict[str, str]()
        first = int(self.groups[0])
        sampled = job.frequencies.histogram.between(first, _sampled_words(job))
        chances = np.repeat(np.divide(MOST_USES, sampled.counts, dtype=np.float32), sampled.sizes)
        chances[: job.hot - first] *= _RAREST_USES / MOST_USES
        gathering = gathering_of(job, first, job.words, chances)
        for begin, end in spans(stop, max(_STEP_BYTES // (BLOCK * _use_bytes(job)), 1), start):
            ids = job.corpus.shards.read(begin * BLOCK, end * BLOCK).reshape(-1, BLOCK)
            found.append(kernels.cold.gather(gathering, ids, job.key("uses", begin)))
            if end == stop or sum(map(len, found)) > self.file_uses:
                name, uses, found = f"{end}.npy", np.concatenate(found), []
                files[name] = self._write(name, uses)
        return files

    def _write(self, name: str, uses: Array) -> str:
        """A task may run twice, so the file appears by a rename. It is not synced: its checksum tells if it is lost."""
        uses = uses[np.argsort(uses[:, 0], kind="stable")]
        draft = ArrayFile(self.folder / f".{secrets.token_hex(8)}", "<u4")
        draft.append(np.searchsorted(uses[:, 0], self.groups))
        draft.append(uses.ravel())
        value = checksum(draft.path)
        os.replace(draft.path, self.folder / name)
        return value

    def read(self, names: list[str], start: int, stop: int) -> Iterator[tuple[int, Array, Array]]:
        """Each group among these words: its first word, its uses, and where each word's begin and the last's end.

        A word's uses are in random order.
        """
        first, last = np.searchsorted(self.groups, [start, stop]).tolist()
        files, width = [ArrayFile(self.folder / name, "<u4") for name in names], _use_bytes(self.job) // 4
        bounds = [len(self.groups) + width * file.read(first, last + 1).astype(np.int64) for file in files]
        for number, (begin, end) in enumerate(zip(self.groups[first:last], self.groups[first + 1 :], strict=False)):
            slices = (file.read(*own[number : number + 2]) for file, own in zip(files, bounds, strict=True))
            uses = np.concatenate(list(slices)).reshape(-1, width)
            shuffled = self.job.random("order", int(begin)).integers(2**32, size=len(uses), dtype=np.uint64)
            uses = uses[np.argsort(uses[:, 0].astype(np.uint64) << 32 | shuffled)]
            yield int(begin), uses, np.searchsorted(uses[:, 0], np.arange(begin, end + 1, dtype=np.uint32))


def gathering_of(job: Job, first: int, stop: int, take: Array) -> "kernels.cold.Gathering":
    keep, window = keep_chances(job.hot_frequencies), job.config.model.window
    return kernels.cold.Gathering(job.hot, keep, first, stop, np.asarray(take, np.float32), window, END_OF_LINE)


def expected_uses(job: Job) -> int:
    cold = job.frequencies.histogram.between(job.hot, job.words)
    return int(np.minimum(cold.counts, MOST_USES) @ cold.sizes) + min(RAREST_HOT, job.hot) * _RAREST_USES


def expected_bytes(job: Job) -> int:
    return expected_uses(job) * _use_bytes(job) if job.hot < job.words else 0


def wanted_room(job: Job) -> int:
    """The bytes of memory with which a task reads uses at the disk's sequential speed."""
    return _COPIES * math.isqrt(expected_bytes(job) * _SLICE_BYTES)


def _sampled_words(job: Job) -> int:
    """The most frequent words, of whose uses only a sample is gathered."""
    return max(job.frequencies.histogram.words_with_at_least(MOST_USES), job.hot)


def _use_bytes(job: Job) -> int:
    return 4 * (1 + 2 * job.config.model.window)
