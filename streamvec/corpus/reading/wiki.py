"""MediaWiki XML dumps, and the markup that WikiExtractor leaves in its output.

Of a dump, the reader picks out the articles, and the workers do the slow part: turning them into prose.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree import ElementTree

from streamvec.corpus.reading.files import NAMESPACES, NOT_WIKITEXT, REDIRECTS, InputSummary
from streamvec.errors import StreamvecError, needing
from streamvec.text.markup import INSIDE_WORDS, TAG_END, superscript, unescaped, without_tags
from streamvec.text.streams import LONGEST_RECORD

_NOT_PROSE = {"ref", "references", "table", "gallery", "math", "chem", "timeline", "imagemap", "score", "graph"}
_NOT_PROSE |= {"syntaxhighlight", "source", "pre", "mapframe", "templatedata", "hiero", "includeonly"}
_NOT_PROSE |= {"ce", "maplink", "inputbox", "categorytree", "indicator", "templatestyles", "charinsert", "style"}
_FILES_AND_CATEGORIES = ("6", "14")  # the numbers of their namespaces, whose names the dump gives
# A wiki's other names for files are not in its dump, so those are known by their suffix.
_MEDIA = "jpe?g|png|svg|gif|tiff?|webp|xcf|bmp|pdf|djvu|og[agv]|webm|mpe?g|mp[34]|midi?|flac|wav|opus|stl"
_SHOWN = "media|help|wikipedia|template|portal|user|talk|commons|wikisource|[a-z]"  # other namespaces, and other wikis
# A dump may list no namespaces, and never lists their other names. These are those of the largest wikis.
_CATEGORIES = "cat[eé]gor(y|ie|[ií]a)|kateg[oó]ri(e|a|ja|o)?|категор(ия|ія|ија)|катэгорыя|κατηγορία|luokka|thể loại"
_CATEGORIES += "|分类|分類|カテゴリ|분류|تصنيف|رده|زمرہ|קטגוריה|श्रेणी|বিষয়শ্রেণী|หมวดหมู่|பகுப்பு|კატეგორია|կատեգորիա"
_NOT_SHOWN = re.compile(rf"(?i)\s*((file|image|{_CATEGORIES})\s*:|(?!\s*({_SHOWN})\s*:)[^:]+:[^:]*\.({_MEDIA})\s*$)")
_OTHER_LANGUAGE = re.compile(r"([a-z]{2,3}(-[a-z]+)*|simple):(?! )")
_BEFORE_TEMPLATE, _INDENTED_TABLE = re.compile(r"(?<![{\s])(?=\{\{)"), re.compile(r"(?m)^:+ *(?=\{\|)")
_WITH_EMPHASIS, _APOSTROPHE = re.compile(r"(?m)^.*''.*"), re.compile(r"\{\{['`](s?)\}\}")
_VARIANTS = re.compile(r"-\{(?!\{)(?:\w\|)?(?:[a-z]{2}-[a-z]+:)?([^{};|]*)[^{}]*\}-")  # of a script: the first is kept
_SWITCH = r"__[^\W\da-z]+__"  # such as __NOTOC__
_LEFT_OVER = re.compile(rf"(?m){_SWITCH}|^ *(\{{\||\||!(?=\s|.*[|!=])).*")  # and rows of a table that a template opens
# Within a table, a template on its own line that no row follows is one that closes the table.
_CLOSING_TEMPLATE = re.compile(r"(?m)^\{\{[^{}\n]*\}\} *$(?=\n\s*[^\s|!])")

_EXTRACTED_ELEMENT = re.compile(rf"<({'|'.join(sorted(_NOT_PROSE))}){TAG_END}(?<!/>).{{0,2000}}?</\1>")
_EXTRACTED_MARKUP = re.compile(rf"</?[a-zA-Z][a-zA-Z0-9]*{TAG_END}|{_SWITCH}|\b(?:formula|codice)_\d+\b")


def _parser(name: str) -> Any:
    with needing("wiki", f"{name} is a MediaWiki dump. Reading it"):
        import mwparserfromhell
    return mwparserfromhell


def articles(parts: Iterable[str], name: str, summary: InputSummary) -> Iterator[tuple[str, list[str], dict[str, Any]]]:
    """The place, last markup and `title` of each article, with all links to files and categories begun by `File:`."""
    _parser(name)
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    root, markup, model = None, "", ""
    size, page = 0, 1
    names = ["File"]
    try:
        for part in parts:
            size += len(part)
            if size > LONGEST_RECORD:
                limit = LONGEST_RECORD >> 20
                raise StreamvecError(f"{name}, page {page:,}: a page may be at most {limit} MiB long.")
            parser.feed(part)
            for event, element in parser.read_events():
                root = element if root is None else root
                tag = element.tag.rpartition("}")[2] if event == "end" else None
                if tag == "namespace" and element.get("key") in _FILES_AND_CATEGORIES and element.text:
                    names.append(re.escape(element.text))
                elif tag == "revision":
                    markup, model = element.findtext("{*}text", ""), element.findtext("{*}model", "")
                    size = 0
                    element.clear()
                elif tag == "page":
                    if element.findtext("{*}ns", "0").strip() != "0":
                        summary.skip(NAMESPACES)
                    elif element.find("{*}redirect") is not None or markup.lstrip()[:9].upper() == "#REDIRECT":
                        summary.skip(REDIRECTS)
                    elif model not in ("", "wikitext"):
                        summary.skip(NOT_WIKITEXT)
                    else:
                        markup = re.sub(rf"(?i)\[\[\s*({'|'.join(names)})\s*:", "[[File:", markup)
                        yield f"page {page}", [markup], {"title": element.findtext("{*}title")}
                    markup, size = "", 0
                    page += 1
                    root.clear()
        parser.close()
    except ElementTree.ParseError as error:
        raise StreamvecError(f"{name} is cut short, or is not well-formed XML: {error}.") from None


def prose(markup: str) -> str:
    """Turn wiki markup into text without templates, references, tables, files or categories. Links keep their label."""
    library = _parser("The input")
    markup = _APOSTROPHE.sub(r"'\1", _WITH_EMPHASIS.sub(_without_emphasis, markup))
    markup = _BEFORE_TEMPLATE.sub(" ", _INDENTED_TABLE.sub("", markup))  # many templates print a space or a dash
    if "{|" in markup:
        markup = _CLOSING_TEMPLATE.sub("|}", markup)
    code = library.parse(_VARIANTS.sub(r"\1", markup), skip_style_tags=True)
    for node in code.filter(forcetype=(library.nodes.Tag, library.nodes.Wikilink)):
        if isinstance(node, library.nodes.Wikilink):
            title = str(node.title)
            if _NOT_SHOWN.match(title) or (node.text is None and _OTHER_LANGUAGE.match(title)):
                node.title, node.text = "", None
            continue
        tag = str(node.tag).lower()
        if tag in _NOT_PROSE:
            node.contents = " "
        elif tag == "sup":
            node.contents = superscript(node.contents.strip_code())
        elif tag not in INSIDE_WORDS:
            node.contents.nodes[:] = library.nodes.Text(" "), *node.contents.nodes, library.nodes.Text(" ")
    return _LEFT_OVER.sub("", code.strip_code())


def _without_emphasis(line: re.Match[str]) -> str:
    """Drop the quotes that mark italics (2), bold (3) or both (5), and keep those that MediaWiki shows."""
    parts = re.split("('{2,})", line[0])
    texts, marks = parts[::2], [3 if len(run) == 4 else min(len(run), 5) for run in parts[1::2]]
    for i, run in enumerate(parts[1::2]):
        texts[i] += run[marks[i] :]
    bold = [i for i, mark in enumerate(marks) if mark == 3]
    if bold and (marks.count(2) + marks.count(5)) % 2 and (len(bold) + marks.count(5)) % 2:
        # One bold mark is an apostrophe and italics: best after a word of one letter, and at worst after a space.
        after_word = [i for i in bold if texts[i][-1:] != " "]
        texts[([i for i in after_word if texts[i][-2:-1] == " "] or after_word or bold)[0]] += "'"
    return "".join(texts)


def extracted_prose(text: str) -> str:
    """WikiExtractor's text without its HTML entities, the tags among them, and its placeholders for formulas."""
    return _EXTRACTED_MARKUP.sub(" ", without_tags(_EXTRACTED_ELEMENT.sub(" ", unescaped(text))))
