"""The tags and entities of HTML that scraped text holds."""

import html
import re

BLOCKS = "address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption figure"
BLOCKS += " footer form h1 h2 h3 h4 h5 h6 header hr legend li main menu nav ol option p pre section summary table td"
BLOCKS += " textarea th tr ul"
INSIDE_WORDS = {"a", "abbr", "b", "big", "code", "del", "em", "font", "i", "ins", "mark", "nowiki", "s", "small"}
INSIDE_WORDS |= {"span", "strike", "strong", "sub", "tt", "u", "var", "wbr"}
BETWEEN_WORDS = "button", "select", "img", "input", "embed"

TAG_END = r"""(?:\s+[\w:-]+\s*=[^<>]*)?\s*/?>"""  # from after its name
_NAMES = "|".join([*BLOCKS.split(), *BETWEEN_WORDS, *sorted(INSIDE_WORDS), "br|sup|html|head|body|tbody|thead|cite"])
_TAG = re.compile(rf"(?i)</?({_NAMES}){TAG_END}")
_UNSEEN = re.compile(rf"(?is)<!--.{{0,2000}}?-->|<(script|style)(?={TAG_END}).{{0,20000}}?</\1>")
_SUPERSCRIPT = re.compile(rf"(?i)<sup{TAG_END}(.{{0,500}}?)</sup>")
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")


def superscript(text: str) -> str:
    """What a superscript adds to the prose: the ending of 21st, a remark, or only a gap for a footnote or a power."""
    if re.fullmatch(r"[^\W\d]{2,3}", text):
        return text
    return f" {text} " if re.match(r"[^\[]*[^\W\d]{2}", text) else " "


def unescaped(text: str) -> str:
    """Resolve entities, however often they were escaped. Without its semicolon, as in a URL's query, it is none."""
    return _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)


def without_tags(text: str) -> str:
    """Drop the HTML that scraped text holds. It is not a page, so `a < b` and `<unk>` stay, as do its line ends."""
    text = _SUPERSCRIPT.sub(lambda found: superscript(_TAG.sub("", found[1])), _UNSEEN.sub(" ", text))
    return _TAG.sub(lambda tag: "" if tag[1].lower() in INSIDE_WORDS else " ", text)


def without_html(text: str) -> str:
    """A record's text without tags or entities."""
    return without_tags(unescaped(text)) if "<" in text or "&" in text else text
