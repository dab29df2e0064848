"""Step 4: the pieces are rewritten under their words' ranks, into shards that do not show where pieces were cut."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamvec.corpus.shards import END_OF_LINE
from streamvec.encoding.counting import ranks_of
from streamvec.encoding.pieces import Piece, local_ids
from streamvec.files.arrays import ArrayFile
from streamvec.files.atomic import publishing_once
from streamvec.files.manifest import record_checksums


class Excerpt(NamedTuple):
    piece: str
    start: int
    stop: int


def lay_out(pieces: list[Piece], shard_length: int) -> tuple[list[list[Excerpt]], int]:
    """The excerpts of pieces that make up each shard, and the total length of the shards."""
    shards: dict[int, list[Excerpt]] = defaultdict(list)
    length, line_is_empty = 0, True
    for piece in pieces:
        start, size = int(line_is_empty and piece.opens_with_line_end), piece.tokens + piece.line_ends
        while start < size:
            stop = min(size, start + shard_length - length % shard_length)
            shards[length // shard_length].append(Excerpt(piece.name, start, stop))
            length, start, line_is_empty = length + stop - start, stop, piece.closes_with_line_end
    return list(shards.values()), length


def write_shard(work: Path, ranks_folder: Path, shard: ArrayFile, excerpts: list[Excerpt]) -> None:
    """Write the excerpts as ranks to one shard, in a folder of its own that also holds its checksum."""
    with publishing_once(shard.path.parent) as draft:
        draft.mkdir()
        for piece, start, stop in excerpts:
            ranks = ranks_of(ranks_folder, piece)
            table = np.append(ranks.read(0, len(ranks)), np.uint32(END_OF_LINE))
            ids = table.take(local_ids(work / piece).read(start, stop), mode="clip")
            ArrayFile(draft / shard.path.name, shard.dtype).append(ids)
        record_checksums(draft)
