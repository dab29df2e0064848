"""Finding the input files, in folders and in archives, and counting what reading meets besides words."""

import io
import os
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec

from streamvec.errors import StreamvecError, explained, require
from streamvec.store.file import is_store
from streamvec.system.atomic import StrPath, hidden_sibling
from streamvec.system.manifest import checksum, digest, kind_of
from streamvec.text.streams import STANDARD_INPUT, ZIP, decompressed, misnamed, peek, seekable, suffix_of

# Why something was skipped. These are keys of `info`, and `MISSING` is followed by the field's name.
HIDDEN, OURS, LINKS, MISSING = "hidden_files", "streamvec_outputs", "broken_links", "records_without:"
DOC_LINES, REDIRECTS, NAMESPACES = "doc_lines", "redirects", "other_namespaces"
UNWANTED, NOT_PAGES = "records_failing_where", "records_without_page"
NOT_DATA, NOT_WIKITEXT = "files_beside_data", "pages_of_code"
REPORT_MARK = b'<meta name="generator" content="streamvec '  # within the first 200 bytes of a report
_TAR = rb"(?s).{257}ustar(\x00|  \x00)"
_NAMED_FIELDS = 30
_DEEPEST = 4  # archives inside one another
# What an archiver, a desktop, or a writer of Parquet leaves beside the files that matter.
_BOOKKEEPING = r"__MACOSX|Thumbs\.db|desktop\.ini|_(common_)?metadata|_SUCCESS|_delta_log|_(started|committed)_\d+"
_BOOKKEEPING += r"|_temporary|_spark_metadata|__pycache__"
_DATA = ("parquet", "arrow", "feather", "jsonl", "ndjson", "json", "csv", "tsv")
# What describes, loads or caches a dataset, and is none of its records.
_BESIDE_DATA = re.compile(
    rf"(?i)(?!.*\.({'|'.join(_DATA)})\b)"  # notice_2020.csv is data
    r"(readme|licen[cs]e|copying|notice|citation|changelog|contributing|requirements|datasheet|dataset_card)([-_.].*)?"
    r"|(dataset|data_?card|about|description)\.md"
    r"|(dataset_infos?|dataset_dict|dataset-metadata|datapackage|croissant|state)\.json|cache-\w+\.arrow"
    r"|.*\.(py|ipynb|r|sh|ya?ml|toml|cfg|lock|bib|crc|md5|sha256|png|jpe?g)"
)
_OFFICE = {"[Content_Types].xml", "META-INF/manifest.xml", "META-INF/container.xml"}
_TEXTS = "To encode texts themselves, call encode_texts, or pipe them to `streamvec encode -`."

File = tuple[str, IO[bytes]]


class InputSummary(msgspec.Struct):
    files: dict[str, int] = {}  # by format
    skipped: dict[str, int] = {}  # by reason
    replaced: int = 0  # broken bytes
    fields_read: set[str] = set()
    fields_tested: set[str] = set()  # those of --where that some record has
    fields_seen: dict[str, None] = {}  # the first few, in order

    def count_file(self, format: str) -> None:
        self.files[format] = self.files.get(format, 0) + 1

    def note_fields(self, names: Iterable[str]) -> None:
        if len(self.fields_seen) < _NAMED_FIELDS:
            shown = (name[:60].encode(errors="replace").decode() for name in islice(names, _NAMED_FIELDS))
            self.fields_seen |= dict.fromkeys(shown)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count

    def add(self, later: "InputSummary") -> None:
        self.files = dict(Counter(self.files) + Counter(later.files))
        self.skipped = dict(Counter(self.skipped) + Counter(later.skipped))
        self.replaced += later.replaced
        self.fields_read |= later.fields_read
        self.fields_tested |= later.fields_tested
        self.note_fields(later.fields_seen)


def describe_skipped(skipped: dict[str, int]) -> str:
    """The reasons with their counts, as in "hidden files (2), records without `text` (5)"."""

    def reason(key: str, field: str = "") -> str:
        return key.replace("_where", "_--where").replace("_", " ") + (field and f" `{field}`")

    return ", ".join(f"{reason(*key.split(':', 1))} ({count:,})" for key, count in skipped.items() if count)


def find_sources(inputs: Iterable[StrPath], summary: InputSummary) -> list[str]:
    """The inputs in their order, with each folder replaced by its files."""
    sources: list[str] = []
    for name in inputs:
        paths = isinstance(name, str | os.PathLike)
        require(paths, f"encode takes paths of files and folders, not {name!r:.60}. {_TEXTS}")
        name = os.fspath(name)
        if name != STANDARD_INPUT:
            require(os.path.lexists(name) or not _is_prose(name), f"There is no file {name!r:.60}. {_TEXTS}")
            with explained(f"read {name:.200}"):
                os.stat(name)
                require(not _is_ours(Path(name)), f"{name} is streamvec's output, not text. Leave it out.")
                if os.path.isdir(name):
                    sources.extend(_only_data(list(_walk(name, (), summary)), summary))
                    continue
        sources.append(name)
    if not sources:
        raise StreamvecError("There are no input files. Name a text file, or a folder that holds some.")
    return sources


def _is_prose(name: str) -> bool:
    return bool(re.search(r"[\n\0]", name) or (" " in name and not re.search(r"/|\.\w+$", name)))


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or bool(re.fullmatch(_BOOKKEEPING, name))


def _only_data(paths: list[str], summary: InputSummary) -> list[str]:
    """The files of a folder or an archive, without what accompanies a dataset's data or a page saved by a browser."""
    resources = {Path(f"{os.path.splitext(path)[0]}_files") for path in paths if suffix_of(path) in ("html", "htm")}
    own = [path for path in paths if "_files" not in path or resources.isdisjoint(Path(path).parents)]
    data = [path for path in own if not _BESIDE_DATA.fullmatch(os.path.basename(path))]
    kept = data if any(suffix_of(path) in _DATA for path in data) else own
    summary.skip(NOT_DATA, len(paths) - len(kept))
    return kept


def _visible(paths: list[str], summary: InputSummary) -> list[str]:
    """The files of an archive that are read, in the order of the folder that it would unpack to."""
    shown = [path for path in paths if not any(map(_is_hidden, path.split("/")))]
    summary.skip(HIDDEN, len(paths) - len(shown))
    return _only_data(sorted(shown, key=_place), summary)


def _is_ours(path: Path) -> bool:
    """Whether this is a corpus, a run, a store, a report, or an export that a hidden receipt vouches for."""
    if not os.path.isfile(path):
        return kind_of(path) in ("corpus", "run")
    with suppress(OSError), path.open("rb") as file:  # an error is reported when the file is read
        if REPORT_MARK in file.read(200) or is_store(path):
            return True
        receipts = hidden_sibling(path, "streamvec").read_bytes()
        return checksum(path).encode() in receipts
    return False


def _walk(folder: str, ancestors: tuple[str, ...], summary: InputSummary) -> Iterator[str]:
    """Yield a folder's files in sorted order, without hidden ones, our own output, or links that lead nowhere."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    if any(b'{"remove":' in log.read_bytes() for log in Path(folder, "_delta_log").glob("*.json")):
        raise StreamvecError(f"{folder} is a Delta table, whose files hold deleted rows too. Export it as Parquet.")
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if re.fullmatch(r"\..+\.(lock|work|draft|streamvec)", name):  # ours, where the output lies among the inputs
            continue
        if _is_hidden(name):
            summary.skip(HIDDEN)
        elif os.path.islink(path) and not os.path.exists(path):
            summary.skip(LINKS)
        elif name.endswith(".lmdb") or _is_ours(Path(path)):
            summary.skip(OURS)
        elif os.path.isdir(path):
            yield from _walk(path, (*ancestors, real), summary)
        else:
            yield path


def signature(sources: list[str]) -> str | None:
    """A value that changes when a file does, or None if a source is a stream, which only reading can tell about."""
    value = ""
    for source in sources:
        if source == STANDARD_INPUT or not os.path.isfile(source):
            return None
        status = os.stat(source)
        value = digest([value, ascii(os.path.abspath(source)), status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    return value


def sizes_and_times(files: list[str]) -> list[tuple[int, int]] | None:
    """What two machines agree on if they see the same files, or None if this one cannot read them all."""
    if not all(os.access(file, os.R_OK) for file in files):
        return None
    return [(status.st_size, int(status.st_mtime)) for status in map(os.stat, files)]


def unpack(name: str, stream: IO[bytes], scratch: Path | None, summary: InputSummary, depth: int = 0) -> Iterator[File]:
    """The file itself, or an archive's files in the order of the folder that it would unpack to.

    An error in reading one is raised in the caller, so the caller wraps its work in `reporting_unpack_errors`.
    """
    head, stream = peek(stream, 512)
    members = _zip_members if re.match(ZIP, head) else _tar_members if re.match(_TAR, head) else None
    if members is None:
        if suffix_of(name) in ("zip", "tar"):
            raise misnamed(name, head)
        yield name, stream
        return
    if depth == _DEEPEST:
        raise StreamvecError(f"{name} is an archive inside {_DEEPEST} others. Unpack it first.")
    with seekable(stream, scratch) as file:
        for path, member in members(name, file, summary):
            if member is None:
                summary.skip(LINKS)
            else:
                inner = f"{name}/{path}"
                with decompressed(member, inner) as content:
                    yield from unpack(inner, content, scratch, summary, depth + 1)


def _place(path: str) -> tuple[str, ...]:
    return tuple(part for part in path.split("/") if part != ".")


def _zip_members(name: str, file: IO[bytes], summary: InputSummary) -> Iterator[File]:
    try:
        with zipfile.ZipFile(file) as archive:
            if _OFFICE.intersection(archive.namelist()):
                raise StreamvecError(f"{name} is an office document or an e-book. Save it as plain text.")
            entries = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
            for path in _visible(list(entries), summary):
                if entries[path].flag_bits & 1:
                    raise StreamvecError(f"{name} is encrypted. Unpack it first.")
                with archive.open(entries[path]) as member:
                    yield path, member
    except (NotImplementedError, ValueError) as error:  # a method that zipfile lacks, or a broken directory
        raise StreamvecError(f"Cannot unpack {name}: {error}. Try another program on it first.") from error


def _tar_members(name: str, file: IO[bytes], summary: InputSummary) -> Iterator[tuple[str, IO[bytes] | None]]:
    """Yield a tar's files, with None for a broken link. Of a file that was added again, the last counts."""
    with tarfile.open(fileobj=file, mode="r:") as archive:
        entries = {"/".join(_place(entry.name)): entry for entry in archive if not (entry.isdir() or entry.isdev())}
        # tarfile takes a cut between two files, a broken header or a second archive for the end. The real end is zeros.
        file.seek(archive.offset, io.SEEK_SET)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("its end is missing")
        if any(rest.strip(b"\0") for rest in iter(lambda: file.read(1 << 20), b"")):
            raise tarfile.ReadError("more follows its end")
        for path in _visible(list(entries), summary):
            try:
                member = archive.extractfile(entries[path])
            except (KeyError, RecursionError):
                member = None
            yield path, member
