"""MediaWiki XML dumps. The reader picks out the articles, and the workers do the slow part: turning them into prose."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

from streamvec.errors import StreamvecError, needing
from streamvec.reading import records
from streamvec.reading.files import NAMESPACES, REDIRECTS, InputSummary

_NOT_PROSE = {"ref", "references", "table", "gallery", "math", "chem", "timeline", "imagemap", "score", "graph"}
_NOT_PROSE |= {"syntaxhighlight", "source", "pre", "mapframe", "templatedata", "hiero", "includeonly"}
_INSIDE_WORDS = {"a", "abbr", "b", "big", "code", "em", "font", "i", "nowiki", "s", "small", "span", "strong", "sub"}
_INSIDE_WORDS |= {"sup", "tt", "u", "var"}
_FILES_AND_CATEGORIES = ("6", "14")  # the numbers of their namespaces, whose names the dump gives
# A wiki's other names for files are not in its dump, so those are known by their suffix.
_NOT_SHOWN = re.compile(r"(?i)\s*((file|image|category)\s*:|[^:]+:.*\.(jpe?g|png|svg|gif|tiff?|webp|og[gv]|webm)\s*$)")
_OTHER_LANGUAGE = re.compile(r"([a-z]{2,3}(-[a-z]+)*|simple):")
_BEFORE_TEMPLATE, _INDENTED_TABLE = re.compile(r"(?<![{\s])(?=\{\{)"), re.compile(r"(?m)^:+ *(?=\{\|)")
# Emphasis, switches such as __NOTOC__, and the rows of a table that a template opens or closes.
_LEFT_OVER = re.compile(r"(?m)'{2,}|__[^\W\da-z]+__|^ *(\{\||[|!]).*")


def _parser(name: str) -> Any:
    with needing("wiki", f"{name} is a MediaWiki dump. Reading it"):
        import mwparserfromhell
    return mwparserfromhell


def articles(parts: Iterable[str], name: str, summary: InputSummary) -> Iterator[str]:
    """The markup of each article's last revision, with links to files and categories under their English name."""
    _parser(name)
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    root, markup, size, pages = None, "", 0, 0
    names = ["File"]
    try:
        for part in parts:
            if (size := size + len(part)) > records.LONGEST_RECORD:
                limit = records.LONGEST_RECORD >> 20
                raise StreamvecError(f"{name}, page {pages + 1:,}: a page may be at most {limit} MiB long.")
            parser.feed(part)
            for event, element in parser.read_events():
                root = element if root is None else root
                tag = element.tag.rpartition("}")[2] if event == "end" else None
                if tag == "namespace" and element.get("key") in _FILES_AND_CATEGORIES and element.text:
                    names.append(re.escape(element.text))
                elif tag == "revision":
                    markup, size = element.findtext("{*}text") or "", 0
                    element.clear()
                elif tag == "page":
                    if element.findtext("{*}ns", "0").strip() != "0":
                        summary.skip(NAMESPACES)
                    elif element.find("{*}redirect") is not None or markup.lstrip()[:9].upper() == "#REDIRECT":
                        summary.skip(REDIRECTS)
                    else:
                        yield re.sub(rf"(?i)\[\[\s*({'|'.join(names)})\s*:", "[[File:", markup)
                    markup, size, pages = "", 0, pages + 1
                    root.clear()
        parser.close()
    except ElementTree.ParseError as error:
        raise StreamvecError(f"{name} is cut short, or is not well-formed XML: {error}.") from None


def prose(markup: str) -> str:
    """Turn wiki markup into text without templates, references, tables, files or categories. Links keep their label."""
    library = _parser("The input")
    markup = _BEFORE_TEMPLATE.sub(" ", _INDENTED_TABLE.sub("", markup))  # many templates print a space or a dash
    code = library.parse(markup, skip_style_tags=True)  # unbalanced quotes would leave whole templates unparsed
    for node in code.filter(forcetype=(library.nodes.Tag, library.nodes.Wikilink)):
        if isinstance(node, library.nodes.Wikilink):
            if _NOT_SHOWN.match(title := str(node.title)) or (node.text is None and _OTHER_LANGUAGE.match(title)):
                node.title, node.text = "", None
        elif (tag := str(node.tag).lower()) in _NOT_PROSE:
            node.contents = " "
        elif tag not in _INSIDE_WORDS:
            node.contents.nodes[:] = library.nodes.Text(" "), *node.contents.nodes, library.nodes.Text(" ")
    return _LEFT_OVER.sub("", code.strip_code())
