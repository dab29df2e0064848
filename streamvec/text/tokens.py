"""Words that a program has split itself, and the signs that it has not split them well."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

_CHECKED = 100_000  # tokens


def token_list(tokens: Any) -> list[str]:
    """The words of a list, a NumPy or Arrow array, or any other sequence of strings. Anything else is a TypeError."""
    if isinstance(tokens, bytes | Mapping | Set):
        raise TypeError
    convert = next((getattr(tokens, name) for name in ("as_py", "to_pylist", "tolist") if hasattr(tokens, name)), None)
    plain = convert() if convert else tokens
    if isinstance(plain, str):
        raise TypeError
    words = list(plain)
    if not set(map(type, words)) <= {str} and not all(isinstance(word, str) for word in words):
        raise TypeError
    return words


@dataclass
class TokenCheck:
    """It looks at the first tokens. A few may hold a space, as "New York" does, but most cannot."""

    tokens: int = 0
    spaced: int = 0
    with_space: str = ""  # an example, as is the next
    untrimmed: str = ""

    def add(self, words: list[str]) -> None:
        for word in words[: max(_CHECKED - self.tokens, 0)]:
            trimmed = word.strip(" \t\r\n")
            if trimmed and trimmed != word:
                self.untrimmed = self.untrimmed or word
            elif " " in trimmed:
                self.spaced += 1
                self.with_space = self.with_space or word
        self.tokens = min(self.tokens + len(words), _CHECKED)

    @property
    def warning(self) -> str:
        if self.spaced > self.tokens / 2:
            return (
                f"Most tokens hold spaces, such as {self.with_space!r:.60}, and each counts as one word. "
                "Give each text as a string, or split it into words."
            )
        if self.untrimmed:
            return f"Tokens such as {self.untrimmed!r:.60} start or end with white space. Split lines with .split()."
        return ""
