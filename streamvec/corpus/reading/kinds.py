"""What kind a file is, by its suffix and the signature that it starts with. It is tried no other way."""

import io
import re

from streamvec.errors import StreamvecError
from streamvec.text.streams import Decoding, misnamed, suffix_of

JSON = "JSON Lines"  # as a summary calls all JSON
RECORD_KINDS = (JSON, "Parquet", "Arrow", "CSV")  # those that have fields
FORMATS = {"text": "text", "jsonl": JSON, "csv": "CSV", "html": "HTML"}  # by the name that --format gives them

_KEY = r'\{\s*"(?:[^"\\\n]|\\.)*"\s*:'
_BINARY_SIGNATURES = {"Parquet": rb"PAR1[\x00-\x08\x0e-\x1f]", "Arrow": rb"ARROW1\0|\xff{4}", "pdf": rb"%PDF-\d"}
_SIGNATURES = {
    # Objects, after comment lines too, arrays of strings, and lines of strings. The JSON reader refuses some of these.
    JSON: re.compile(
        rf"[\s\[]*(\{{\}}\s*)*{_KEY}|((#|//|```).*\n)+{_KEY}.*\n{_KEY}"
        r'|\s*\[[\s\[]*"[^"\n]*"\s*(,\s*"|\]\s*[],\[])|("[^"\\\n]*"\n)*"[^"\\\n]*\\(u[0-9a-f]{4}|[n"]).*"\n'
    ),
    "MediaWiki": re.compile(r"\s*(<[?!][^>]*>\s*)*<mediawiki\b"),
    "WARC": re.compile(r"WARC/\d\.\d+\n"),
    "HTML": re.compile(r"(?i)\s*((<\?xml[^>]*>|<!--[^>]*-->)\s*)*<(!doctype\s+html|html)[\s>]"),
    "xml": re.compile(r"\s*<\?xml\s"),
    "rtf": re.compile(r"\{\\rtf"),
}
_READ = {
    "csv tsv tab psv": "CSV",
    "json jsonl ndjson": JSON,
    "parquet": "Parquet",
    "arrow feather": "Arrow",
    "html htm xhtml": "HTML",
    "warc wet": "WARC",
}
_REFUSED = {
    "pdf": "a PDF. Extract its text with `pdftotext`",
    "rtf tex doc docx odt epub fb2 ipynb": "an office document or the like. Convert it with `pandoc -t plain`",
    "xls xlsx ods": "a spreadsheet. Save it as CSV",
    "srt vtt": "subtitles. Take their text with `grep -vE -e '-->|^[0-9]+\\s*$|^WEBVTT'`",
    "sbv": "subtitles. Take their text with `grep -vE '^[0-9:.]+,[0-9:.]+'`",
    "sub smi ttml dfxp": "subtitles. Convert them with `ffmpeg -i FILE FILE.srt`, and take the text of that",
    "mhtml mht webarchive": "a page saved with its pictures and styles. Save it from a browser as HTML only",
    "css": "a style sheet. Leave it out",
    "ass ssa": "subtitles. Take their text with `grep ^Dialogue | cut -d, -f10-`",
    "conllu": "a treebank. Take its sentences with `sed -n 's/^# text = //p'`",
    "conll vrt": "a token on each line. Take the words' column with `cut -f`, and give --boundary paragraph",
    "xml tei tmx sgm sgml rss atom svg": "XML. Take its text with `xmllint --xpath 'string(/)'`",
    "arc": "an ARC file. Convert it to WARC with `warcio recompress`",
    "js": "JavaScript. Make JSON of tweets with `sed '1s/^[^=]*=//'`, and give --field tweet.full_text",
    "eml mbox": "mail. Take the bodies with Python's `mailbox`, and give them to encode_texts",
    "sql sqlite db dta sav rds avro orc pkl": "a database or a program's table. Export it as CSV or Parquet",
    "7z rar lz4 br": "packed in a way that is not read here. Unpack it",
}
_KINDS = {suffix: kind for suffixes, kind in _READ.items() for suffix in suffixes.split()}
_REASONS = {suffix: reason for suffixes, reason in _REFUSED.items() for suffix in suffixes.split()}


def kind_of(name: str, head: bytes, decoding: Decoding) -> str:
    """The kind of the file `name`, which begins with `head`. Raise if it is not read, or is not what its name says."""
    suffix = suffix_of(name)
    start = decoding.open(io.BytesIO(head)).read(4096)
    signed = [kind for kind, pattern in _BINARY_SIGNATURES.items() if re.match(pattern, head)]
    signed += [kind for kind, pattern in _SIGNATURES.items() if pattern.match(start)]
    found, named = next(iter(signed), None), _KINDS.get(suffix)
    if (found, named) == ("xml", "HTML"):
        return "HTML"
    reason = _REASONS.get(found or suffix)
    if found == "HTML" or suffix == "ipynb":
        reason = _REASONS.get(suffix)
    if reason and head and not named:
        raise StreamvecError(f"{name} is {reason}. If it is prose as it stands, give --format text.")
    is_other = named != found and (found or named in ("Parquet", "Arrow", "WARC"))
    if (named and is_other) or (suffix, found) == ("txt", "HTML"):
        raise misnamed(name, head)
    return found or named or "text"
