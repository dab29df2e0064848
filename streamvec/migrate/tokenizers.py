"""The rules by which earlier releases found words. Version 0.1 recorded no rule, and 0.2 the number 2."""

from typing import Any

_RULES: dict[int, dict[str, Any]] = {
    1: {"connectors": r"[-'_.\u200c\u200d]", "look_alikes": {r"\u00ad": "", r"\u2019": "'"}},
    2: {
        "connectors": r"[-'_.\u00b7\u055f\u200c\u200d]",
        "look_alikes": {
            r"[\u00b4\u02bc\u055a\u05f3\u2018\u2019\u201b\u2032\uff07]": "'",
            r"\u05f4": '"',
            r"[\u058a\u05be\u2010\u2011\ufe63\uff0d]": "-",
            r"[\u2024\ufe52\uff0e]": ".",
            r"[\u203f\u2040\u2054\ufe33\ufe34\ufe4d-\ufe4f\uff3f]": "_",
            r"[\u0387\u2027]": "\N{MIDDLE DOT}",
            r"[\u00ad\u055b\u055c\u055e\u061c\u0640\u180e\u200e\u200f"
            r"\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff]": "",
        },
        "infixes": {r"[,\u066b\u066c\u202f]": r"\d", '"': r"[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u05d0-\u05f2]"},
        "variants": r"[\u00b5\u0132\u0133\u013f\u0140\u017f\ufb00-\ufb06\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+",
        "capitals": {r"\u0130|I\u0307": "i"},
    },
}


def with_rule_spelled_out(record: dict[str, Any]) -> dict[str, Any]:
    """A record whose `tokenizer`, if it has one, holds the rule itself in place of a number."""
    tokenizer = record.get("tokenizer")
    if not isinstance(tokenizer, dict):
        return record
    number = tokenizer.get("rule", 1)
    if not isinstance(number, int) or number not in _RULES:
        return record
    return record | {"tokenizer": tokenizer | {"rule": _RULES[number]}}
