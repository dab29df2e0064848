"""Counts of the files read, the things skipped and the bytes replaced, for the summary after encoding."""

import msgspec

# Why something was skipped. These are keys of `info`, and `MISSING` is followed by the field's name.
HIDDEN, OURS, LINKS, MISSING = "hidden_files", "streamvec_outputs", "broken_links", "records_without:"
DOC_LINES, REDIRECTS, NAMESPACES = "doc_lines", "redirects", "other_namespaces"


class InputSummary(msgspec.Struct):
    files: dict[str, int] = {}  # by format
    skipped: dict[str, int] = {}  # by reason
    replaced: int = 0  # broken bytes
    fields_read: set[str] = set()
    fields_seen: dict[str, None] = {}  # the first few, in order

    def count_file(self, format: str) -> None:
        self.files[format] = self.files.get(format, 0) + 1

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] = self.skipped.get(reason, 0) + count
