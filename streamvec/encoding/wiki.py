"""MediaWiki XML dumps. The reader picks out the articles, and the workers do the slow part: turning them into prose."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

from streamvec.encoding import records
from streamvec.encoding.tally import Tally
from streamvec.errors import StreamvecError, needing

_NOT_PROSE = {"ref", "references", "table", "gallery", "math", "chem", "timeline", "imagemap", "score", "graph"}
_NOT_PROSE |= {"syntaxhighlight", "source", "pre", "mapframe", "templatedata", "hiero", "includeonly"}
# A prefix in any language, such as File:, Kategorie: or fr:. An article's own colon has a space after it.
_OTHER_NAMESPACE = re.compile(r"\s*(?:[^\W\d][\w -]*:\S|(?i:file|image|category)\s*:)")
_LEFT_OVER = re.compile(r"'{2,}|__[A-Z]+__")


def _parser(name: str) -> Any:
    with needing("wiki", f"{name} is a MediaWiki dump. Reading it"):
        import mwparserfromhell
    return mwparserfromhell


def articles(parts: Iterable[str], name: str, tally: Tally) -> Iterator[str]:
    """The markup of each article's last revision."""
    _parser(name)
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    root, markup, size, pages = None, "", 0, 0
    try:
        for part in parts:
            if (size := size + len(part)) > records.LONGEST_RECORD:
                limit = records.LONGEST_RECORD >> 20
                raise StreamvecError(f"{name}, page {pages + 1:,}: a page may be at most {limit} MiB long.")
            parser.feed(part)
            for event, element in parser.read_events():
                root = element if root is None else root
                tag = element.tag.rpartition("}")[2] if event == "end" else None
                if tag == "revision":
                    markup, size = element.findtext("{*}text") or "", 0
                    element.clear()
                elif tag == "page":
                    if element.findtext("{*}ns", "0").strip() != "0":
                        tally.skip("pages that are not articles")
                    elif element.find("{*}redirect") is not None or markup.lstrip()[:9].upper() == "#REDIRECT":
                        tally.skip("redirects")
                    else:
                        yield markup
                    markup, size, pages = "", 0, pages + 1
                    root.clear()
        parser.close()
    except ElementTree.ParseError as error:
        raise StreamvecError(f"{name} is cut short, or is not well-formed XML: {error}.") from None


def prose(markup: str) -> str:
    """Without templates, references, tables, files and categories. A link leaves its label."""
    library = _parser("The input")
    code = library.parse(markup, skip_style_tags=True)  # unbalanced quotes would leave whole templates unparsed
    for node in code.filter(forcetype=(library.nodes.Tag, library.nodes.Wikilink)):
        if isinstance(node, library.nodes.Wikilink):
            if _OTHER_NAMESPACE.match(str(node.title)):
                node.title, node.text = "", None
        elif (tag := str(node.tag).lower()) in _NOT_PROSE or tag == "br":
            node.contents = " " if tag == "br" else ""
    return _LEFT_OVER.sub("", code.strip_code())
